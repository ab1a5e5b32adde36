// SPDX-License-Identifier: MIT
/* A narrow reference is a root wherever a pointer is. Everyday numbers are none. */
#include "support/fiber.h"
#include "support/marks.h"
#include "support/population.h"

#include "heap/heap.h"
#include "os/os.h"
#include "roots/hidden/derived.h"
#include "roots/hidden/torn_slots.h"
#include "roots/idle.h"
#include "roots/scan.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS "narrow=1,heap-max=64m,workers=2,verify=1"

enum { COUNT = 101, SIZE = 40, STALE = 20 };

/* Objects that the case alone keeps. No pointer to one lies in any root. */
static struct {
	pgc_ref **weak;
	uintptr_t *addresses; /* in malloc memory */
} herd;

static no_inline uint32_t new_member(size_t index)
{
	if (!herd.weak) {
		herd.weak = pgc_new_pointers(COUNT);
		herd.addresses = malloc(COUNT * sizeof(*herd.addresses));
	}

	void *object = stamp(pgc_new_bytes(SIZE), SIZE, index);
	pgc_ref *weak = pgc_weak_new(object, NULL, NULL);

	/* A root keeps its object's neighbour too. */
	pgc_new_bytes(SIZE);
	herd.weak[index] = weak;
	herd.addresses[index] = (uintptr_t)object;
	/* Each third one points inside its object. */
	return ((uintptr_t)object >> NARROW_SHIFT) + (index % 3 ? 0 : 2);
}

static no_inline void fill(volatile uint32_t *places, size_t stride)
{
	for (size_t i = 0; i < COUNT; i++)
		places[i * stride] = new_member(i);
}

static no_inline size_t count_living(void)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += pgc_ref_get(herd.weak[i]) != NULL;
	return count;
}

static void collect_thoroughly(void)
{
	collect_young();
	collect_young();
	collect_all();
	make_garbage(256 * KIB);
}

static no_inline void check_kept(void)
{
	collect_thoroughly();
	for (size_t i = 0; i < COUNT; i++) {
		CHECK((uintptr_t)pgc_ref_get(herd.weak[i]) == herd.addresses[i]);
		CHECK(has_stamp((void *)herd.addresses[i], SIZE, i));
	}
}

/* The second round stores to memory whose scan the first has had cached. */
static void try_places(volatile uint32_t *places, size_t stride)
{
	for (int round = 0; round < 2; round++) {
		fill(places, stride);
		check_kept();
	}
	for (size_t i = 0; i < COUNT; i++)
		places[i * stride] = 0;
	scrub_stack();
	collect_all();
	CHECK_AT_MOST(count_living(), STALE);
}

/* Only the cards of large ranges depend on the kernel. */
#define NARROW_CASE(name)                                               \
	static void name##_body(void);                                  \
	static void name(void **state)                                  \
	{                                                               \
		(void)state;                                            \
		skip_in_guest();                                        \
		expect_success_on_each_collector(OPTIONS, name##_body); \
	}                                                               \
	static void name##_body(void)

NARROW_CASE(variables_keep_objects)
{
	static uint32_t in_static[COUNT];
	static __thread uint32_t in_thread[COUNT];
	uint32_t on_stack[COUNT];

	try_places(in_static, 1);
	try_places(in_thread, 1);
	try_places(on_stack, 1);
}

static void scan_places(pgc_scan *scan, void *places)
{
	pgc_scan_range(scan, places, COUNT * sizeof(uint32_t));
}

NARROW_CASE(ranges_keep_objects_up_to_their_edges)
{
	uint32_t *memory = os_map(OS_PAGE_SIZE), *places = memory + 1;

	for (size_t i = 0; i < COUNT; i++)
		CHECK(pgc_roots_add(&places[i], sizeof(*places)) == 0);
	try_places(places, 1);
	CHECK(pgc_scanner_add(scan_places, places + COUNT + 1) == 0);
	try_places(places + COUNT + 1, 1);
}

/* Sparse pages are copied to a cache, and dense ones read in place. */
static void try_large_range(void)
{
	enum { BYTES = 4 * MIB };
	uint32_t *memory = os_map(BYTES);

	CHECK(pgc_roots_add(memory + 1, BYTES - sizeof(*memory)) == 0);
	try_places(memory + 1, BYTES / sizeof(*memory) / COUNT);
	try_places(memory + MIB / sizeof(*memory) - 7, 5);
}

static void large_ranges_keep_objects(void **state)
{
	(void)state;
	expect_success_on_each_collector(OPTIONS, try_large_range);
	/* The workers sift its pages. */
	expect_success(OPTIONS ",root-cards=1,verify=0,concurrent-young=never", try_large_range);
	expect_success(OPTIONS ",root-cards=0", try_large_range);
	/* The heap starts at the low end of the reach. */
	expect_success(OPTIONS ",heap-max=32g", try_large_range);
}

NARROW_CASE(untyped_objects_keep_objects)
{
	try_places(pgc_new_untyped(COUNT * sizeof(uint32_t)), 1);
	try_places(pgc_new_untyped(2 * MIB), 2 * MIB / sizeof(uint32_t) / COUNT);
}

static no_inline void try_from_below(uint32_t *places, size_t depth)
{
	volatile char frame[4 * KIB];

	frame[0] = 0;
	if (depth)
		try_from_below(places, depth - 1);
	else
		try_places(places, 1);
	(void)frame[0];
}

NARROW_CASE(a_deep_frame_keeps_objects)
{
	uint32_t places[COUNT];

	try_from_below(places, 64);
}

static struct {
	sem_t has_started;
	uint32_t *on_stack, *in_thread;
} sleeper;

static void *sleep_for_good(void *unused)
{
	static __thread uint32_t in_thread[COUNT];
	uint32_t on_stack[COUNT] = { 0 };
	sem_t never;

	sleeper.on_stack = on_stack;
	sleeper.in_thread = in_thread;
	sem_init(&never, 0, 0);
	sem_post(&sleeper.has_started);
	sem_wait(&never);
	return unused;
}

NARROW_CASE(an_idle_thread_keeps_objects)
{
	pthread_t thread;

	sem_init(&sleeper.has_started, 0, 0);
	CHECK(pthread_create(&thread, NULL, sleep_for_good, NULL) == 0);
	sem_wait(&sleeper.has_started);
	while (!idle_reuses())
		collect_young();
	try_places(sleeper.on_stack, 1);
	try_places(sleeper.in_thread, 1);
}

static void offer_places(struct fiber *fiber)
{
	uint32_t places[COUNT] = { 0 };

	fiber->number = (uintptr_t)places;
	fiber_yield(fiber);
}

NARROW_CASE(fibers_keep_objects)
{
	for (enum switching way = BY_SWAPCONTEXT; way <= BY_SWAPCONTEXT_PARKING; way++) {
		struct fiber *fiber = fiber_new(way, offer_places, 0);

		fiber_resume(fiber);
		try_places((uint32_t *)fiber->number, 1);
	}
}

/* What a copy of a struct may leave on a stack. */
NARROW_CASE(unaligned_and_half_decoded_references_keep_objects)
{
	volatile uint64_t words[2 * COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		const uint64_t others = UINT64_C(0x5a5a5a5a5a5a5a5a);
		const unsigned int shift = i % 7 == 3 ? NARROW_SHIFT : 8 * (i % 7 + 1);
		const unsigned __int128 mask = (unsigned __int128)UINT32_MAX << shift;
		const unsigned __int128 both =
			(((unsigned __int128)others << 64 | others) & ~mask) |
			(unsigned __int128)new_member(i) << shift;

		words[2 * i] = both;
		words[2 * i + 1] = both >> 64;
	}
	check_kept();
	(void)words[0];
}

static int compare_and_collect(const void *a, const void *b)
{
	static size_t calls;

	if (calls++ % 128 == 127)
		collect_young();
	return (*(const uint32_t *)a < *(const uint32_t *)b) -
	       (*(const uint32_t *)a > *(const uint32_t *)b);
}

/* glibc merges through malloc memory if the array has a KiB or more. */
NARROW_CASE(qsort_keeps_what_it_sorts)
{
	enum { LENGTH = 3 * COUNT };
	uint32_t *array = pgc_narrow_new_pointers(LENGTH);

	for (size_t i = 0; i < LENGTH; i++) {
		const uintptr_t object = (uintptr_t)stamp(pgc_new_bytes(SIZE), SIZE, 1);

		array[i] = object >> NARROW_SHIFT;
	}
	qsort(array, LENGTH, sizeof(*array), compare_and_collect);
	collect_thoroughly();
	for (size_t i = 0; i < LENGTH; i++)
		CHECK(has_stamp((void *)((uintptr_t)array[i] << NARROW_SHIFT), SIZE, 1));
}

enum { TORN_SLOTS = 6 };

static uint32_t *torn_array;

static void ignore_root(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	(void)range;
}

static void hide_and_restore(void)
{
	struct root_visitor visitor = { heap_range(), .visit = ignore_root };
	const struct range memory = { (uintptr_t)torn_array, (uintptr_t)(torn_array + TORN_SLOTS) };
	const uint32_t holder = memory.start >> NARROW_SHIFT;
	uintptr_t before[TORN_SLOTS / 2], shown[TORN_SLOTS / 2];
	const uint32_t hidden[TORN_SLOTS] = { holder, torn_array[1], torn_array[2],
					      holder, holder,	     holder };

	memcpy(before, torn_array, sizeof(before));
	heap.is_paused = true;
	/* A pause may scan the roots more than once. */
	for (int scan = 0; scan < 2; scan++)
		for (uintptr_t word = memory.start; word < memory.end; word += sizeof(word))
			torn_slots_hide(word, &visitor);
	CHECK(!memcmp(torn_array, hidden, sizeof(hidden)));
	memcpy(shown, torn_array, sizeof(shown));
	torn_slots_reveal(shown, memory);
	CHECK(!memcmp(shown, before, sizeof(before)));
	torn_slots_restore();
	heap.is_paused = false;
	CHECK(!memcmp(torn_array, before, sizeof(before)));
}

/* The lower half of a word, the upper, and both. */
NARROW_CASE(torn_slots_are_hidden_apart_from_their_neighbours)
{
	const uint32_t whole = (uintptr_t)pgc_new_bytes(SIZE) >> NARROW_SHIFT;
	const uint32_t values[TORN_SLOTS] = { whole + 1, whole,	    whole,
					      whole + 2, whole + 3, whole + 1 };

	torn_array = memcpy(pgc_narrow_new_pointers(TORN_SLOTS), values, sizeof(values));
	while_stopped(hide_and_restore);
}

NARROW_CASE(a_path_begins_at_the_narrow_root)
{
	static uint32_t places[COUNT];

	fill(places, 1);
	scrub_stack();
	for (size_t i = 10; i < 12; i++) {
		struct pgc_path *path = pgc_path_find(herd.weak[i]);

		CHECK(path && path->step_count == 1 && path->root.kind == PGC_ROOT_STATIC);
		CHECK(path->root.address == &places[i] && !path->root.is_inferred);
		free(path);
	}
}

struct pin_counts {
	struct root_visitor visitor;
	size_t plain, inferred;
};

static void count_pin(struct root_visitor *visitor, struct range range)
{
	struct pin_counts *pins = (struct pin_counts *)visitor;

	(void)range;
	++*(visitor->is_inferring ? &pins->inferred : &pins->plain);
}

/* What the memory would keep as a stack, if the heap were that large. */
static struct pin_counts pins_of(const void *memory, size_t size, size_t heap_size)
{
	const uintptr_t origin = heap.memory->origin;
	struct pin_counts pins = { .visitor = { { origin - heap_size / 2, origin + heap_size },
						.visit = count_pin } };
	const struct range range = { (uintptr_t)memory, (uintptr_t)memory + size };

	scan_words(range, &pins.visitor);
	derived_scan_unaligned(range, &pins.visitor);
	return pins;
}

static void scan_numbers(void)
{
	enum { MOST = 1 << 20, SHORT = 1 << 15 };
	int32_t *ints = malloc(2 * MOST * sizeof(*ints));
	int64_t *longs = malloc(2 * MOST * sizeof(*longs));

	for (int i = 0; i < 2 * MOST; i++)
		longs[i] = ints[i] = i - MOST;
	CHECK_EQUAL(pins_of(ints, 2 * MOST * sizeof(*ints), 512 * MIB).plain, 0);
	CHECK_EQUAL(pins_of(longs, 2 * MOST * sizeof(*longs), 512 * MIB).plain, 0);
	/* The bytes of 1220 are those that begin a plain pointer. */
	CHECK_AT_MOST(pins_of(ints + MOST, SHORT * sizeof(*ints), 32 * MIB).inferred, 8);
	free(ints);
	free(longs);
}

static void small_integers_are_no_references(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("narrow=1", scan_numbers);
}

/* Enough objects lie around for any value that were a reference to hit one. */
NARROW_CASE(numbers_text_and_halves_of_pointers_keep_nothing)
{
	enum { KINDS = 6, EACH = 20000 };
	static uint32_t roots[KINDS][EACH];
	pgc_ref **weak = pgc_new_pointers(EACH);
	size_t living = 0;

	for (int i = 0; i < EACH; i++) {
		void *object = pgc_new_bytes(16);
		pgc_ref *ref = pgc_weak_new(object, NULL, NULL);

		weak[i] = ref;
		roots[0][i] = i * 801;
		roots[1][i] = -i * 801;
		memcpy(&roots[2][i], &(float){ (float)i * 0.37F }, sizeof(float));
		memcpy(&roots[3][i], &(float){ (float)i * -0.37F }, sizeof(float));
		for (int byte = 0; byte < 4; byte++)
			roots[4][i] = roots[4][i] << 8 | (' ' + random() % 95);
		roots[5][i] = (uintptr_t)object;
	}
	collect_all();
	for (int i = 0; i < EACH; i++)
		living += pgc_ref_get(weak[i]) != NULL;
	CHECK_AT_MOST(living, STALE);
	PGC_KEEP_ALIVE(roots);
}

int main(void)
{
	const struct CMUnitTest cases[] = {
		cmocka_unit_test(variables_keep_objects),
		cmocka_unit_test(ranges_keep_objects_up_to_their_edges),
		cmocka_unit_test(large_ranges_keep_objects),
		cmocka_unit_test(untyped_objects_keep_objects),
		cmocka_unit_test(a_deep_frame_keeps_objects),
		cmocka_unit_test(an_idle_thread_keeps_objects),
		cmocka_unit_test(fibers_keep_objects),
		cmocka_unit_test(unaligned_and_half_decoded_references_keep_objects),
		cmocka_unit_test(qsort_keeps_what_it_sorts),
		cmocka_unit_test(torn_slots_are_hidden_apart_from_their_neighbours),
		cmocka_unit_test(a_path_begins_at_the_narrow_root),
		cmocka_unit_test(small_integers_are_no_references),
		cmocka_unit_test(numbers_text_and_halves_of_pointers_keep_nothing),
	};

	return run_suite(cases);
}
