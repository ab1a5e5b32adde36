// SPDX-License-Identifier: MIT
/* A deep stack is scanned only where it has changed, and no change is missed. */
#include <pagegc.h>

#include "support/chain.h"
#include "support/fiber.h"
#include "support/marks.h"
#include "support/steps.h"

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "roots/prescan.h"
#include "roots/scan.h"
#include "roots/stack_cache.h"
#include "thread/stop.h"
#include "thread/world.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define opaque(value) __asm__ volatile("" : "+r"(value))
#define INDEX 0x12345678901

/* A change outdates its segment and the next one in, and the innermost is busy. */
enum { DEPTH = 6000, FIBER_DEPTH = 1300, MOST_FILLS = 4 };

static void (*at_bottom)(void);

static no_inline void descend(long depth)
{
	struct chain *volatile chain = new_chain(depth);
	volatile uintptr_t room[3] = { 0 };

	if (depth)
		descend(depth - 1);
	else
		at_bottom();
	check_chain(chain, depth + room[0]);
}

static void below(long depth, void (*call)(void))
{
	at_bottom = call;
	descend(depth);
}

static bool has_cards(void)
{
	return page_watch_is_possible(heap.barrier);
}

/* The next scan must report it, though that may leave out what has not changed since. */
static struct {
	uintptr_t disguised;
	uint64_t since;
} expected;

/* Among neighbours that no sum in a frame comes near. */
static no_inline struct chain *new_expected_chain(uint64_t seed)
{
	const struct chain *chain = new_chain(seed);
	struct chain *middle = (struct chain *)pgc_new_untyped(256 * KIB) + 4096;

	*middle = *chain;
	expected = (typeof(expected)){ disguise((uintptr_t)middle), stop_count() };
	return middle;
}

static void note_range(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	if (range_contains(range, disguise(expected.disguised)))
		expected.disguised = 0;
}

static void scan_changes(void)
{
	roots_scan(&(struct root_visitor){ heap_range(), note_range, .since = expected.since });
	CHECK(!expected.disguised);
}

/* A lost young object is overwritten. Returns how many segments a pause has scanned. */
static no_inline size_t collect_young(void)
{
	const size_t pauses = stop_count(), before = stack_cache_fills();

	scrub_stack();
	if (expected.disguised)
		while_stopped(scan_changes);
	pgc_collect_young();

	const size_t fills = (stack_cache_fills() - before) / (stop_count() - pauses);

	for (size_t i = 0; i < 300; i++)
		memset(pgc_new_bytes(8 + i % 5 * 8), 0xdd, 8 + i % 5 * 8);
	return fills;
}

static void settle(void)
{
	for (int i = 0; i < 3; i++)
		collect_young();
}

static void run_both_ways(void (*body)(void))
{
	expect_success_on_each_collector("heap-min=64m", body);
	/* That needs nothing of the kernel, so a guest would only repeat it. */
	if (!in_guest())
		expect_success_on_each_collector("heap-min=64m,root-cards=0", body);
}

static void expect_few_fills(void)
{
	settle();
	CHECK(stack_cache_fills() > MOST_FILLS);
	for (int i = 0; i < 5; i++)
		CHECK(collect_young() <= MOST_FILLS);
	collect_and_overwrite();
}

static struct range last_frames;

static bool has_cache(struct range frames)
{
	ranges_lock();

	const bool has_one = stack_cache_growth(frames) != range_size(frames);

	ranges_unlock();
	return has_one;
}

static void *rest_deep(void *unused)
{
	last_frames = (struct range){ this_mutator.stack.start, own_stack_end(&this_mutator) };
	below(DEPTH, expect_few_fills);
	CHECK(has_cache(last_frames));
	return unused;
}

static size_t reported_stack_size(void)
{
	pthread_attr_t attributes;
	size_t size;

	CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
	CHECK(pthread_attr_getstacksize(&attributes, &size) == 0);
	pthread_attr_destroy(&attributes);
	return size;
}

static void rest_and_grow(void)
{
	expect_few_fills();
	rest_deep(NULL);
}

/* The second thread gets the first one's stack, whose pages glibc has discarded. */
static void rest_on_each_thread(void)
{
	const size_t size = reported_stack_size();

	below(DEPTH, rest_and_grow);
	CHECK(reported_stack_size() == size);
	join(spawn(rest_deep, NULL));
	CHECK(!has_cache(last_frames));
	join(spawn(rest_deep, NULL));
}

static void unchanged_frames_are_not_scanned(void **state)
{
	(void)state;
	run_both_ways(rest_on_each_thread);
}

static struct fiber *fiber;

static void rest_and_yield(void)
{
	expect_few_fills();
	fiber_yield(fiber);
}

static void descend_in_fiber(struct fiber *own)
{
	(void)own;
	below(FIBER_DEPTH, rest_and_yield);
}

static void rest_on_fibers(void)
{
	for (int i = 0; i < 2; i++) {
		fiber = fiber_new(BY_SWAPCONTEXT_PARKING, descend_in_fiber, 0);
		fiber_resume(fiber);
		expect_few_fills();
		fiber_resume(fiber);
		CHECK(fiber->has_ended);
		fiber_free(fiber);
	}
}

static void nor_are_a_fibers(void **state)
{
	(void)state;
	run_both_ways(rest_on_fibers);
}

/* In the middle of the stack. */
static struct chain *volatile *slot;
static void (*with_slot)(void);

static no_inline void offer_slot(void)
{
	struct chain *volatile own = NULL;

	slot = &own;
	below(DEPTH, with_slot);
	slot = NULL;
}

static void *store_new(void *seed)
{
	*slot = new_expected_chain((uintptr_t)seed);
	return NULL;
}

static no_inline void store_by_kernel(uintptr_t seed)
{
	struct chain *chain = new_expected_chain(seed);
	int ends[2];

	CHECK(pipe(ends) == 0);
	CHECK(write(ends[1], &chain, sizeof(void *)) == sizeof(void *));
	CHECK(read(ends[0], (void *)slot, sizeof(void *)) == sizeof(void *));
	close(ends[0]);
	close(ends[1]);
}

static no_inline void check_slot(uintptr_t seed)
{
	check_chain(*slot, seed);
}

static no_inline void store_in_some_way(uintptr_t seed)
{
	if (seed % 3 == 0)
		store_new((void *)seed);
	else if (seed % 3 == 1)
		join(spawn(store_new, (void *)seed));
	else
		store_by_kernel(seed);
}

static void store_in_each_way(void)
{
	settle();
	for (uintptr_t seed = 1; seed < 10; seed++) {
		store_in_some_way(seed);
		CHECK(collect_young() <= MOST_FILLS);
		collect_young();
		check_slot(seed);
	}
}

static void store_around_fork(void)
{
	store_in_each_way();

	pid_t child = fork();

	store_in_some_way(30);
	collect_young();
	check_slot(30);
	store_in_each_way();
	if (!child)
		_exit(0);
	await_child(child);
}

static void write_to_old_frame(void)
{
	with_slot = store_around_fork;
	below(DEPTH, offer_slot);
}

static void a_write_to_an_old_frame_is_seen(void **state)
{
	(void)state;
	run_both_ways(write_to_old_frame);
}

/* Of an object whose neighbours are dead too. */
static no_inline uintptr_t dead_address(void)
{
	uintptr_t address = 0;

	for (int i = 0; i < 100; i++) {
		uintptr_t object = disguise((uintptr_t)pgc_new_bytes(1000));

		address = i == 50 ? object : address;
	}
	return address;
}

static no_inline void store_address(uintptr_t disguised)
{
	*slot = (void *)disguise(disguised);
}

static no_inline void allocate_at_slot(void)
{
	char *object;

	for (int left = 100000; (object = pgc_new_bytes(1000)) != (void *)*slot; left--)
		CHECK(left);
	*slot = memset(object, 1, 1000);
}

static void store_same_word(void)
{
	settle();

	uintptr_t address = dead_address();

	scrub_stack();
	pgc_collect_young();
	store_address(address);
	pgc_collect_young();
	allocate_at_slot();
	scrub_stack();
	pgc_collect_young();
	for (int i = 0; i < 20000; i++)
		CHECK(pgc_new_bytes(1000) != (void *)*slot);
}

static void rewrite_stale_word(void)
{
	with_slot = store_same_word;
	below(DEPTH, offer_slot);
}

static void so_is_one_that_changes_no_byte(void **state)
{
	(void)state;
	expect_success("collector=sticky", rewrite_stale_word);
	expect_success("collector=sticky,root-cards=0", rewrite_stale_word);
}

static no_inline uintptr_t hidden_chain(uint64_t seed)
{
	return (uintptr_t)new_expected_chain(seed) - 8 * INDEX;
}

static no_inline void check_hidden(uintptr_t base, uint64_t seed)
{
	check_chain((struct chain *)(base + 8 * INDEX), seed);
}

/* It saves no register, so its caller's values reach the unwinder from far below. */
static no_inline void collect_far_below(void)
{
	volatile uintptr_t room[12 * KIB];

	for (size_t i = 0; i < ARRAY_SIZE(room); i++)
		room[i] = 0;
	collect_young();
	room[0]++;
}

static no_inline void hide_in_registers(void)
{
	enum { SCALE = 1001 }; /* of no callee, in which the registers may linger */

	for (uint64_t seed = 1; seed < 10; seed++) {
		uintptr_t base = hidden_chain(seed) - (SCALE - 8) * INDEX, index = INDEX;

		opaque(base);
		opaque(index);
#ifdef __x86_64__
		/* The callee's padding would show a change. */
		__asm__ volatile("movq $0, -16(%%rsp); movq $0, -24(%%rsp)" ::: "memory");
#endif
		collect_far_below();
		opaque(base);
		opaque(index);
		check_chain((struct chain *)(base + SCALE * index), seed);
	}
}

static void hide_deep_in_registers(void)
{
	below(DEPTH, hide_in_registers);
}

static void a_frames_registers_change_alone(void **state)
{
	(void)state;
	run_both_ways(hide_deep_in_registers);
}

static volatile uintptr_t *far_base;

static void change_far_base(void)
{
	settle();
	for (uint64_t seed = 1; seed < 5; seed++) {
		*far_base = hidden_chain(seed);
		CHECK(collect_young() <= MOST_FILLS + 1);
		check_hidden(*far_base, seed);
	}
}

/* The frame's slots lie many segments above its place. */
static no_inline void hide_in_large_frame(void)
{
	volatile struct {
		char below[5 * STACK_SEGMENT_SIZE];
		uintptr_t base, index;
	} frame;

	frame.base = 0;
	frame.index = INDEX;
	far_base = &frame.base;
	below(DEPTH, change_far_base);
	check_chain((struct chain *)(frame.base + 8 * frame.index), 4);
	far_base = NULL;
}

static void hide_deep_in_large_frame(void)
{
	below(DEPTH, hide_in_large_frame);
}

static void a_frames_slots_change_far_above_it(void **state)
{
	(void)state;
	run_both_ways(hide_deep_in_large_frame);
}

static void expect_in_each_pause(void)
{
	const uintptr_t disguised = expected.disguised;

	for (int i = 0; i < 5; i++) {
		expected.disguised = disguised;
		CHECK(collect_young() <= MOST_FILLS || !i);
	}
}

static void descend_in_handler(int number)
{
	(void)number;
	below(DEPTH, expect_in_each_pause);
}

static no_inline void hide_across_signal(void)
{
	uintptr_t base = hidden_chain(1), index = INDEX;

	opaque(base);
	opaque(index);
	raise(SIGUSR1);
	opaque(base);
	opaque(index);
	check_chain((struct chain *)(base + 8 * index), 1);
}

static void take_signal_deep(void)
{
	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = descend_in_handler }, NULL) ==
	      0);
	below(DEPTH, hide_across_signal);
}

static void a_signal_lies_in_the_middle(void **state)
{
	(void)state;
	run_both_ways(take_signal_deep);
}

static no_inline void store_unaligned(char *at, uint64_t seed)
{
	struct chain *chain = new_expected_chain(seed);

	memcpy(at, &chain, sizeof(void *));
}

static no_inline void check_unaligned(const char *at, uint64_t seed)
{
	struct chain *chain;

	memcpy(&chain, at, sizeof(void *));
	check_chain(chain, seed);
}

static no_inline void cut_at_each_page(void)
{
	char room[12 * STACK_SEGMENT_SIZE] = { 0 };
	uintptr_t page = align_up((uintptr_t)room + 8, OS_PAGE_SIZE);

	settle();
	for (; page + 8 < (uintptr_t)room + sizeof(room); page += OS_PAGE_SIZE) {
		store_unaligned((char *)page - 3, page);
		collect_young();
		check_unaligned((char *)page - 3, page);
	}
}

static void a_pointer_lies_across_segments(void **state)
{
	(void)state;
	run_both_ways(cut_at_each_page);
}

static void prepare(void *fills)
{
	const size_t before = stack_cache_fills();

	prescan_own_stack();
	*(size_t *)fills = stack_cache_fills() - before;
}

static void write_after_preparing(void)
{
	size_t fills;

	world_exclusive(prepare, &fills);
	CHECK(has_cards() ? fills > 10 * MOST_FILLS : !fills);
	store_in_some_way(1);
	fills = collect_young();
	CHECK(!has_cards() || fills <= MOST_FILLS);
	collect_young();
	check_slot(1);
}

static void prepare_new_frames(void)
{
	with_slot = write_after_preparing;
	below(DEPTH, offer_slot);
}

static void new_frames_are_scanned_before_the_pause(void **state)
{
	(void)state;
	expect_success("collector=sticky", prepare_new_frames);
	expect_success("collector=g1,heap-min=256m", prepare_new_frames);
	expect_success("collector=sticky,root-cards=0", prepare_new_frames);
}

static bool has_descended, may_return;

static void spin(void)
{
	store_release(has_descended, true);
	while (!load_acquire(may_return))
		;
}

static void offer_slot_and_spin(void)
{
	with_slot = spin;
	offer_slot();
}

static void *descend_and_spin(void *unused)
{
	below(2 * DEPTH, offer_slot_and_spin);
	return unused;
}

static void stop_and_count(void *fills)
{
	const size_t before = stack_cache_fills();

	prescan_and_stop(&(uint64_t){ 0 });
	*(size_t *)fills = stack_cache_fills() - before;
	world_resume();
}

static void prepare_other_thread(void)
{
	pthread_t thread = spawn(descend_and_spin, NULL);
	size_t fills;

	while (!load_acquire(has_descended))
		sleep_ms(1);
	world_exclusive(stop_and_count, &fills);
	CHECK(has_cards() ? fills > 20 * MOST_FILLS : !fills);
	store_in_some_way(3);
	fills = collect_young();
	/* Its innermost frames were left to the pause. */
	CHECK(!has_cards() || fills <= 3 * MOST_FILLS);
	collect_young();
	check_slot(3);
	store_release(may_return, true);
	join(thread);
}

static void so_are_another_threads(void **state)
{
	(void)state;
	expect_success("collector=sticky", prepare_other_thread);
	expect_success("collector=g1,heap-min=256m", prepare_other_thread);
}

static no_inline void descend_lightly(long depth)
{
	long *volatile number = pgc_new_bytes(sizeof(long));

	*number = depth;
	if (depth)
		descend_lightly(depth - 1);
	for (size_t left = depth ? 0 : 24 * MIB; left; left -= PGC_GRANULE)
		*(long *)pgc_new_bytes(sizeof(long)) = -1;
	CHECK(*number == depth);
}

static void descend_within_one_nursery(void)
{
	descend_lightly(80000);
}

static void their_objects_are_marked_beside_the_program(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=sticky,workers=2", descend_within_one_nursery);
	expect_success("collector=sticky,workers=2,verify=1", descend_within_one_nursery);
}

/* An interpreter whose depth swings, and whose frames end in every way. */
struct scope {
	struct scope *outer;
	struct chain *volatile value;
	volatile uint64_t seed;
};

static __thread struct {
	unsigned int random;
	long depth, target, steps;
	struct scope *scope;
	jmp_buf *catcher;
} machine;

static void evaluate(void);

static unsigned int draw(unsigned int limit)
{
	return rand_r(&machine.random) % limit;
}

static void on_signal(int number)
{
	(void)number;
	evaluate();
}

static void on_other_stack(int number)
{
	(void)number;
	pgc_collect_young();
}

static no_inline void assign(struct scope *scope)
{
	check_chain(scope->value, scope->seed);
	scope->seed = draw(1000000);
	scope->value = new_chain(scope->seed);
}

static no_inline void evaluate_and_catch(void)
{
	const typeof(machine) saved = machine;
	jmp_buf here;

	machine.catcher = &here;
	if (!sigsetjmp(here, true))
		evaluate();
	machine.catcher = saved.catcher;
	machine.depth = saved.depth;
	machine.scope = saved.scope;
}

static no_inline uintptr_t hidden_small_chain(uint64_t seed)
{
	return (uintptr_t)new_chain(seed) - 8 * INDEX;
}

static no_inline void evaluate_hiding(void)
{
	uintptr_t seed = draw(1000), base = hidden_small_chain(seed), index = INDEX;

	opaque(base);
	opaque(index);
	evaluate();
	opaque(base);
	opaque(index);
	check_chain((struct chain *)(base + 8 * index), seed);
}

static no_inline void evaluate_with_room(size_t size)
{
	volatile char room[size];

	room[0] = 0;
	evaluate();
	room[0]++;
}

static no_inline void turn(void)
{
	struct scope *scope = machine.scope;

	for (unsigned int up = draw(machine.depth); up; up--)
		scope = scope->outer;
	assign(scope);
	if (!draw(20))
		raise(SIGUSR2);
	collect_young();
	machine.target = --machine.steps <= 0 ? 0 :
			 draw(8)	      ? machine.depth + draw(400) - 200 :
						draw(8000);
	machine.target = machine.target < 1 && machine.steps > 0 ? 1000 : machine.target;
	if (machine.catcher && !draw(10))
		siglongjmp(*machine.catcher, 1);
}

static no_inline void evaluate(void)
{
	struct scope scope = { machine.scope, new_chain(1), 1 };

	machine.scope = &scope;
	for (machine.depth++; machine.depth <= machine.target;) {
		unsigned int choice = draw(1000);

		if (machine.depth == machine.target)
			turn();
		else if (choice < 2)
			raise(SIGUSR1);
		else if (choice < 5)
			evaluate_with_room(1 + draw(20000));
		else if (choice < 15)
			evaluate_and_catch();
		else if (choice < 300)
			evaluate_hiding();
		else
			evaluate();
	}
	check_chain(scope.value, scope.seed);
	machine.scope = scope.outer;
	machine.depth--;
}

static void *interpret(void *seed)
{
	stack_t other = { malloc(256 * KIB), 0, 256 * KIB };

	CHECK(sigaltstack(&other, NULL) == 0);
	machine =
		(typeof(machine)){ (uintptr_t)seed, .target = 2000, .steps = in_guest() ? 10 : 60 };
	evaluate();
	CHECK(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
	free(other.ss_sp);
	return NULL;
}

static void interpret_on_two_threads(void)
{
	struct sigaction nested = { .sa_handler = on_signal, .sa_flags = SA_NODEFER };
	struct sigaction apart = { .sa_handler = on_other_stack, .sa_flags = SA_ONSTACK };

	CHECK(sigaction(SIGUSR1, &nested, NULL) == 0 && sigaction(SIGUSR2, &apart, NULL) == 0);

	pthread_t thread = spawn(interpret, (void *)1);

	interpret((void *)2);
	join(thread);
}

static void the_depth_swings(void **state)
{
	(void)state;
	run_both_ways(interpret_on_two_threads);
	expect_success("collector=sticky,verify=1", interpret_on_two_threads);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unchanged_frames_are_not_scanned),
		cmocka_unit_test(nor_are_a_fibers),
		cmocka_unit_test(a_write_to_an_old_frame_is_seen),
		cmocka_unit_test(so_is_one_that_changes_no_byte),
		cmocka_unit_test(a_frames_registers_change_alone),
		cmocka_unit_test(a_frames_slots_change_far_above_it),
		cmocka_unit_test(a_signal_lies_in_the_middle),
		cmocka_unit_test(a_pointer_lies_across_segments),
		cmocka_unit_test(new_frames_are_scanned_before_the_pause),
		cmocka_unit_test(so_are_another_threads),
		cmocka_unit_test(their_objects_are_marked_beside_the_program),
		cmocka_unit_test(the_depth_swings),
	};

	return run_suite(tests);
}
