// SPDX-License-Identifier: MIT
/* A young collection runs beside the program in the middle of a cycle. */
#include "support/held_young.h"

#include "space/cells/whiten.h"

static void make_old_pairs(void)
{
	start_afresh();
	run_apart(fill_pairs);
	collect_all();
}

/*
 * With `is_harvested`, a young collection takes the homes' cards at once, so that the old marker
 * has them while it still passes young cells by. The homes are promoted at `promoted_at`, if at
 * all.
 */
static void give_white_pairs_to_young_homes(enum step step, bool is_harvested,
					    enum step promoted_at)
{
	struct link *volatile held[COUNT] = { NULL };
	uint64_t cycles = heap_stats().concurrent_cycles;

	make_old_pairs();
	run_cycle_to(STEP_MARK);
	take_pairs(held);
	run_cycle_to(step);
	if (is_harvested)
		run_young_to(STEP_YOUNG_REMARK);
	check_unreached(held, heap.white);
	make_homes(POINTERS);
	put_pairs(held);
	if (is_harvested) {
		mark_again();
		end_young();
	}
	if (promoted_at) {
		run_cycle_to(promoted_at);
		run_young();
	}
	run_cycle_to(STEP_NONE);
	CHECK(heap_stats().concurrent_cycles == cycles + 1);
	CHECK(cell_is_young((uintptr_t)homes[0]) == !promoted_at);
	check_homes();
}

static void young_objects_hold_white_ones(void)
{
	for (enum step step = STEP_MARK; step <= STEP_REMARK; step++)
		for (int is_harvested = 0; is_harvested < 2; is_harvested++) {
			give_white_pairs_to_young_homes(step, is_harvested, STEP_NONE);
			for (enum step later = step; later <= STEP_REMARK; later++)
				give_white_pairs_to_young_homes(step, is_harvested, later);
		}
}

static void unmarked_survivors_hold_white_ones(void)
{
	tenures = true;
	for (enum step step = STEP_MARK; step <= STEP_REMARK; step++)
		give_white_pairs_to_young_homes(step, false, step);
}

static uintptr_t dead_complements[COUNT];

static void make_dead_pairs(void)
{
	for (size_t i = 0; i < COUNT; i++)
		dead_complements[i] = ~(uintptr_t)new_pair(i);
}

static size_t count_dead_pairs(void)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += cell_exists(~dead_complements[i]);
	return count;
}

/* Its cards are dropped unread, but those of the next eden must not be. */
static void tenuring_keeps_only_its_own_eden(void)
{
	prepare_homes(POINTERS, SURVIVING);
	run_apart(make_dead_pairs);
	tenures = true;
	run_young_to(STEP_YOUNG_MARK);
	tenures = false;
	run_apart(fill_homes);
	end_young();
	CHECK(count_dead_pairs() == COUNT && cell_is_young((uintptr_t)get(0)));
	check_now_and_later();
	collect_all();
	CHECK(count_dead_pairs() <= STALE_WORDS);
}

/* The homes fill a gap that the whitening has passed, and the pairs lie ahead of it. */
static void objects_are_promoted_behind_the_whitening(void)
{
	struct link *volatile held[COUNT] = { NULL };
	size_t marked = 0;

	start_afresh();
	CHECK(pgc_new_pointers(2 * MIB / sizeof(void *)));
	run_apart(fill_pairs);
	collect_all();
	run_cycle_to(STEP_CLEAR_MARKS);
	make_homes(POINTERS);
	take_pairs(held);
	background_exclude();
	CHECK(!cell_whiten(page_number((uintptr_t)homes[COUNT - 1]) + 1));
	background_admit();
	put_pairs(held);
	run_young();
	run_cycle_to(STEP_MARK_START);
	for (size_t i = 0; i < COUNT; i++)
		marked += !cell_bit(heap.white, (uintptr_t)homes[i]) &&
			  cell_bit(heap.white, (uintptr_t)get(i));
	CHECK_AT_LEAST(marked, COUNT / 2);
	run_cycle_to(STEP_NONE);
	check_homes();
}

enum { LIST_LENGTH = 100000 };

static struct item *lists[3], *doomed;

/* Live and dead items alternate, so that the sweeps leave holes in every block. */
static no_inline void make_lists(struct item **live)
{
	for (size_t i = 0; i < LIST_LENGTH; i++)
		CHECK((*live = new_item(*live)) && (doomed = new_item(doomed)));
}

static void allocate_in_sweeps(bool promotes_first)
{
	memset(lists, 0, sizeof(lists));
	prepare_homes(POINTERS, OLD);
	make_lists(&lists[0]);
	collect_all();
	doomed = NULL;
	run_cycle_to(STEP_REMARK);
	make_lists(&lists[1]);
	run_apart(fill_homes);
	run_cycle_to(STEP_SWEEP);
	doomed = NULL;
	run_young_to(STEP_YOUNG_SWEEP);
	CHECK(cells.closed_are_dead && cells.white_are_dead);
	if (promotes_first) {
		end_young();
		CHECK(cells.white_are_dead);
	}
	run_apart(renew_odd_pairs);
	make_lists(&lists[2]);
	end_young();
	run_young();
	run_cycle_to(STEP_NONE);
	make_garbage(MIB);
	check_homes();
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		check_list(lists[i], LIST_LENGTH);
	doomed = NULL;
}

static void allocation_goes_on_in_both_sweeps(void)
{
	allocate_in_sweeps(false);
	allocate_in_sweeps(true);
}

static void ask_until_the_cycle_ends(void *unused)
{
	(void)unused;
	background_exclude();
	for (int i = 0; cycle_step(); i++) {
		CHECK_AT_MOST(i, 100000);
		collector->collect((struct collection){ SCOPE_YOUNG, "Test", .may_overlap = true });
	}
	background_admit();
}

/* As when the cycle's thread gets no CPU: it has no slice, and nobody polls. */
static void young_collections_leave_the_cycle_its_turn(void)
{
	prepare_homes(POINTERS, OLD);
	run_apart(fill_homes);
	cycle_hold_at(STEP_CLEAR_MARKS);
	collect_now(SCOPE_CYCLE, "Test");
	CHECK(cycle_step() == STEP_CLEAR_MARKS);
	cycle_hold_at(STEP_NONE);
	world_exclusive(ask_until_the_cycle_ends, NULL);
	check_now_and_later();
}

static void a_dropped_card_is_noticed(void **unused)
{
	(void)unused;
	expect_dropped_card_noticed(young_objects_hold_white_ones);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RACE(young_objects_hold_white_ones),
		RACE(unmarked_survivors_hold_white_ones),
		RACE(tenuring_keeps_only_its_own_eden),
		RACE(objects_are_promoted_behind_the_whitening),
		RACE(allocation_goes_on_in_both_sweeps),
		RACE(young_collections_leave_the_cycle_its_turn),
		cmocka_unit_test(a_dropped_card_is_noticed),
	};

	return run_suite(tests);
}
