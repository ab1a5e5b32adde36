// SPDX-License-Identifier: MIT
/* The allocation profile from inside: estimates, samples and stacks. See tests/profile too. */
#include "support/cycles.h"
#include "support/fiber.h"
#include "support/sticky.h"

#include "api/snapshot.h"
#include "inspect/labels.h"
#include "inspect/profile.h"
#include "space/cells/cache.h"
#include "space/sampler.h"
#include "space/young/young.h"
#include "thread/world.h"
#include "weak/samples.h"

#include <pagegc/stats.h>

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct profile_head *head;
static const struct site *sites;

static void take_profile(void)
{
	int file = memfd_create("profile", 0);

	CHECK(snapshot_run("Test", profile_write, file, NULL) == 0);
	head = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
	CHECK(head != MAP_FAILED);
	sites = (const struct site *)((const struct code_file *)(head + 1) + head->file_count);
	close(file);
}

static bool passes_through(const struct site *site, uintptr_t call)
{
	for (size_t i = 0; i < site->key.depth; i++)
		if (address_of(site->key.calls[i]) == call)
			return true;
	return false;
}

/* The sum of the sites that have this call in their stacks, with the key of the last. */
static struct site sum_through(uintptr_t call)
{
	struct site sum = { 0 };

	for (const struct site *site = sites; site < sites + head->site_count; site++)
		if (passes_through(site, call)) {
			sum.total.objects += site->total.objects;
			sum.total.bytes += site->total.bytes;
			sum.live.objects += site->live.objects;
			sum.live.bytes += site->live.bytes;
			sum.key = site->key;
		}
	return sum;
}

#define THIS_CALL ((uintptr_t)__builtin_return_address(0) - 1)

/* A place in the program that allocates, and the truth about it. */
struct source {
	const pgc_type *type;
	size_t size; /* without a type */
	size_t period; /* where several take turns */
	bool is_fixed;
	uintptr_t call;
	size_t objects, bytes;
};

static no_inline void *make(struct source *source)
{
	void *object = source->type	? pgc_new(source->type) :
		       source->is_fixed ? pgc_new_fixed_bytes(source->size) :
					  pgc_new_bytes(source->size);

	CHECK(object);
	source->call = THIS_CALL;
	source->objects++;
	source->bytes += bytes_of((uintptr_t)object);
	return object;
}

/* Within four standard deviations. */
static void check_estimate(const struct source *source)
{
	struct estimate total = sum_through(source->call).total;
	double objects = (double)source->objects, size = (double)source->bytes / objects;
	double chance = 1 - exp(-size / (double)head->interval);
	double margin = 4 * sqrt(objects * (1 - chance) / chance) + 0.01;

	fprintf(stderr, "%.0f objects of %.0f bytes: %.1f +- %.1f\n", objects, size, total.objects,
		margin);
	CHECK(fabs(total.objects - objects) <= margin);
	CHECK(fabs(total.bytes - objects * size) <= margin * size);
}

/* Each has a call of its own, which the compiler can neither copy nor merge with another. */
#define MAKER(number)                                               \
	static no_inline void *make_##number(struct source *source) \
	{                                                           \
		void *object = make(source);                        \
                                                                    \
		__asm__ volatile("# " #number);                     \
		return object;                                      \
	}

MAKER(0)
MAKER(1)
MAKER(2)
MAKER(3)
MAKER(4)
MAKER(5)
MAKER(6)
MAKER(7)

/* They take turns in a fixed order, which a fixed interval would fall in step with. */
static void estimates_match_the_counts(void)
{
	void *(*const makers[])(struct source *) = { make_0, make_1, make_2, make_3,
						     make_4, make_5, make_6, make_7 };
	const pgc_type *pair = pgc_type_define("pair", 16, NULL, 0);
	struct source sources[] = {
		{ .type = pair, .period = 1 },	  { .type = pair, .period = 1 },
		{ .size = 40, .period = 4 },	  { .size = 1000, .period = 32 },
		{ .size = 3000, .period = 128 },  { .size = 200, .period = 16, .is_fixed = true },
		{ .size = 17000, .period = 512 }, { .size = 300000, .period = 16384 },
	};
	void **kept = pgc_new_pointers(4096);

	for (size_t turn = 0; turn < 1 << 20; turn++)
		for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
			void *object =
				turn & (sources[i].period - 1) ? NULL : makers[i](&sources[i]);

			/* Survivors break the free memory into short holes. */
			if (object && i < 3 && turn % 7 == 0)
				kept[turn % 4096] = object;
		}
	take_profile();
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		check_estimate(&sources[i]);
	CHECK(!strcmp(sum_through(sources[0].call).key.type, "pair"));
	CHECK(!strcmp(sum_through(sources[2].call).key.type, "(bytes)"));
}

/* Most of each buffer and hole is taken back unused, with its points. */
static void pauses_add_no_samples(void)
{
	struct source source = { .size = 40 };

	for (size_t i = 0; i < 400; i++) {
		make_0(&source);
		pgc_collect_young();
	}
	take_profile();
	check_estimate(&source);
}

/* The collection empties the cursor that knew of the point. */
static void keeps_the_sample_that_collects(void)
{
	struct source source = { .size = 48 };
	const struct cell_page *page = cell_page_of((uintptr_t)make(&source));
	const struct cell_cursor *cursor = &cell_cache->cursors[page->bin];

	while (!cursor->ends_at_point || cursor->hole.top != cursor->hole.end)
		make(&source);

	uint32_t collections = heap.collections;

	young.eden_size = GRANULE;

	void *object = make(&source);

	HOLD_HEAP_LOCK;
	CHECK(heap.collections > collections && notes_find(&samples, (uintptr_t)object));
}

static void weighs_by_the_chance(void **state)
{
	(void)state;
	for (size_t interval = 1; interval <= GIB; interval *= 8)
		for (size_t size = 8; size <= TIB; size += size / 3)
			assert_true(fabs(sampler_weight(size, interval) *
						 expm1(-(double)size / (double)interval) +
					 1) < 1e-6);
}

enum { KEPT = 6000, LARGE_KEPT = 3, TAG = 0x5a5a0001 };

static void **kept;
static struct source small = { .size = 48 }, large = { .size = 600000 };

/* With sample=1 each has a sample, which must lead to it. */
static void check_samples(size_t dead)
{
	size_t tagged = 0;

	take_profile();
	CHECK(sum_through(small.call).total.objects > (double)small.objects - 0.5);
	CHECK(fabs(sum_through(small.call).live.objects - KEPT) <= STALE_WORDS);
	CHECK(fabs(sum_through(large.call).live.objects - LARGE_KEPT) <= 1);
	HOLD_HEAP_LOCK;
	CHECK(samples.list.count <= KEPT + LARGE_KEPT + STALE_WORDS + dead);
	for (size_t i = 0; i < samples.list.count; i++) {
		uintptr_t object = samples.list.entries[i].object;

		CHECK(object_model->around(object) == object);
		tagged += object == (uintptr_t)kept || *(uint64_t *)object == TAG;
	}
	CHECK(tagged == samples.list.count);
}

static void *tagged(uint64_t *object)
{
	*object = TAG;
	return object;
}

static void replace_most(void)
{
	static size_t turn;

	for (size_t i = 0; i < KEPT; i++)
		if (!kept[i] || (i + turn) % 4)
			kept[i] = tagged(make_0(&small));
	for (size_t i = 0; i < LARGE_KEPT; i++)
		kept[KEPT + i] = tagged(make_1(&large));
	turn++;
}

static void samples_follow_their_objects(void)
{
	struct pgc_stats stats;

	kept = pgc_new_pointers(KEPT + LARGE_KEPT);
	for (size_t round = 0; round < 4; round++) {
		run_apart(replace_most);
		pgc_collect_young();
		run_apart(replace_most);
		/* A cycle that is under way may keep what has died since its start. */
		pgc_collect_concurrently();
		pgc_collect_young();
		pgc_collect_concurrently();
		check_samples(collector->is_concurrent ? KEPT / 2 : small.objects);
	}
	CHECK(pgc_get_stats(&stats) == 0);
	CHECK(strcmp(stats.collector, "z") != 0 ||
	      stats.relocated_concurrently + stats.relocated_in_pauses);
	run_apart(replace_most);
	pgc_collect();
	check_samples(0);
	memset(kept, 0, (KEPT + LARGE_KEPT) * sizeof(*kept));
	scrub_stack();
	pgc_collect();
	CHECK(samples.list.count <= STALE_WORDS);
}

static void keep_large(void)
{
	kept = pgc_new_fixed_pointers(8);
	for (size_t i = 0; i < 8; i++)
		kept[i] = make(&large);
}

/* To a young collection they seem alive, since their dead holder is old. */
static void cycles_drop_large_samples(void)
{
	run_apart(keep_large);
	pgc_collect_young();
	kept = NULL;
	pgc_collect_concurrently();
	HOLD_HEAP_LOCK;
	CHECK(samples.list.count <= 2);
}

static void counts_growth_in_place(void)
{
	struct source first = { .size = 100000 };
	void *object = make(&first);
	double live = 0;

	CHECK(pgc_realloc(object, 1000000) == object);
	take_profile();
	for (size_t i = 0; i < head->site_count; i++)
		live += sites[i].live.bytes;
	CHECK(live == (double)bytes_of((uintptr_t)object) && !sum_through(first.call).live.bytes);
}

static struct source plain = { .size = 48 };
static uintptr_t outer_call;

static no_inline void allocate_below(void)
{
	/* A frame of several pages, with a frame pointer. */
	volatile char *padding = __builtin_alloca(plain.size * 200);

	*padding = 0;
	make(&plain);
	outer_call = THIS_CALL;
}

static void check_stack(size_t objects)
{
	take_profile();

	struct site sum = sum_through(outer_call);

	CHECK(fabs(sum.total.objects - (double)objects) < 0.01 && !sum.key.is_cut);
	CHECK(fabs(sum_through(plain.call).total.objects - (double)plain.objects) < 0.01);
}

static void run_fiber(struct fiber *fiber)
{
	allocate_below();
	fiber_yield(fiber);
}

static void run_coroutine(void)
{
	allocate_below();
	__asm__ volatile("");
}

static void handle(int number)
{
	(void)number;
	allocate_below();
	__asm__ volatile("");
}

static no_inline uintptr_t interrupt(void)
{
	CHECK(raise(SIGUSR1) == 0);
	return THIS_CALL;
}

/* The stack ends at a page that cannot be read. */
static void run_undeclared(void)
{
	char *memory = os_map(FIBER_STACK_SIZE + OS_PAGE_SIZE);
	ucontext_t own, back;

	CHECK(!mprotect(memory + FIBER_STACK_SIZE, OS_PAGE_SIZE, PROT_NONE) && !getcontext(&own));
	own.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = FIBER_STACK_SIZE };
	own.uc_link = &back;
	makecontext(&own, run_coroutine, 0);
	CHECK(swapcontext(&back, &own) == 0);
}

static void walks_every_kind_of_stack(void)
{
	for (enum switching way = 0; way < SWITCHINGS; way++) {
		fiber_resume(fiber_new(way, run_fiber, 0));
		check_stack(way + 1);
	}
	run_undeclared();
	check_stack(1);
	CHECK(!sigaltstack(&(stack_t){ .ss_sp = os_map(MIB), .ss_size = MIB }, NULL));
	CHECK(!sigaction(SIGUSR1,
			 &(struct sigaction){ .sa_handler = handle, .sa_flags = SA_ONSTACK },
			 NULL));

	uintptr_t interrupted = interrupt();

	check_stack(1);
	CHECK(sum_through(interrupted).total.objects > 0);
}

/* Each value of `turns` makes another stack. */
static no_inline void descend(size_t depth, size_t turns)
{
	if (!depth) {
		make_0(&plain);
	} else if (turns & 1) {
		descend(depth - 1, turns >> 1);
		__asm__ volatile("# left");
	} else {
		descend(depth - 1, turns >> 1);
		__asm__ volatile("# right");
	}
	__asm__ volatile("");
}

static void bounds_its_stacks(void)
{
	descend(10 * MAX_CALLS, 0);
	take_profile();
	CHECK(sum_through(plain.call).key.is_cut && sum_through(plain.call).key.depth == MAX_CALLS);
	for (size_t turns = 0; turns < MAX_SITES; turns++)
		descend(16, turns);
	take_profile();
	check_estimate(&plain);
	CHECK(head->site_count > MAX_WHOLE_SITES && head->site_count < MAX_WHOLE_SITES + 32);
	for (size_t i = 0; i < MAX_SITES - MAX_WHOLE_SITES; i++) {
		char name[16];

		snprintf(name, sizeof(name), "%zu", i);
		make(&(struct source){ .type = pgc_type_define(name, 32, NULL, 0) });
	}
	take_profile();
	CHECK(head->site_count == MAX_SITES && sites[0].total.objects > 0 && !sites[0].key.depth);
}

static bool is_over;

static void *keep_pairs(void *unused)
{
	struct link **pairs = pgc_new_pointers(512);

	for (size_t i = 0; i < 512 || !READ_ONCE(is_over); i++) {
		if (pairs[i % 512])
			check_pair(pairs[i % 512], i - 512);
		pairs[i % 512] = new_pair(i);
	}
	return unused;
}

static void fork_and_sample(void)
{
	pid_t child = fork();

	if (!child) {
		for (size_t i = 0; i < 20000; i++)
			make_0(&plain);
		pgc_collect();
		take_profile();
		check_estimate(&plain);
		_exit(0);
	}
	await_child(child);
}

static void switches_beside_threads(void)
{
	pthread_t threads[2];

	new_link(0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_create(&threads[i], NULL, keep_pairs, NULL) == 0);
	for (size_t round = 0; round < 12; round++) {
		heap_lock();
		profile_stop();
		CHECK(profile_start(256 << round % 8) == 0);
		heap_unlock();
		sleep_ms(2);
		if (round == 4)
			fork_and_sample();
	}
	WRITE_ONCE(is_over, true);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(weighs_by_the_chance),
		ON_EACH_COLLECTOR(estimates_match_the_counts, "heap-max=64m,sample=8k", true),
		ON_EACH_COLLECTOR(pauses_add_no_samples, "heap-max=64m,sample=1k", true),
		ON_EACH_COLLECTOR(samples_follow_their_objects,
				  "heap-max=32m,sample=1,tenuring-threshold=0"),
		STICKY_TEST(keeps_the_sample_that_collects, "sample=64k,young-size=16m"),
		STICKY_TEST(cycles_drop_large_samples,
			    "collector=g1,sample=1,tenuring-threshold=0,region-size=256k"),
		STICKY_TEST(counts_growth_in_place, "sample=1,young-size=16m"),
		STICKY_TEST(walks_every_kind_of_stack, "sample=1"),
		STICKY_TEST(bounds_its_stacks, "sample=1", true),
		ON_EACH_COLLECTOR(switches_beside_threads,
				  "heap-max=32m,young-size=1m,sample=1k,verify=1"),
	};

	return run_suite(tests);
}
