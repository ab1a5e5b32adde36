// SPDX-License-Identifier: MIT
/* A deep stack is scanned only where it has changed, and no change is missed. */
#include "support/deep_stack.h"
#include "support/fiber.h"

#include "roots/scan.h"
#include "thread/world.h"

#include <signal.h>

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
	expect_roots_kept("collector=sticky", rewrite_stale_word);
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
	};

	return run_suite(tests);
}
