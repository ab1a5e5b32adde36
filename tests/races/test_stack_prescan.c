// SPDX-License-Identifier: MIT
/* Many new frames are scanned before the pause, and their objects marked after it. */
#include "support/deep_stack.h"

#include "roots/prescan.h"
#include "thread/world.h"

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
	expect_roots_kept("collector=sticky", prepare_new_frames);
	expect_roots_kept("collector=g1,heap-min=256m", prepare_new_frames);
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
	expect_roots_kept("collector=sticky", prepare_other_thread);
	expect_roots_kept("collector=g1,heap-min=256m", prepare_other_thread);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_frames_are_scanned_before_the_pause),
		cmocka_unit_test(so_are_another_threads),
		cmocka_unit_test(their_objects_are_marked_beside_the_program),
	};

	return run_suite(tests);
}
