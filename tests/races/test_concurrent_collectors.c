// SPDX-License-Identifier: MIT
/* What the concurrent collectors do with the result of marking, and when they fall behind. */
#include "support/cycles.h"
#include "support/population.h"

#include <pagegc.h>

#include "base/base.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAIRS = 60000, PAIR_BYTES = 128 };

static void assert_in_order(const char *log, const char *const *texts)
{
	for (const char *rest = log; rest && *texts; texts++)
		if (!(rest = strstr(rest, *texts)))
			fail_msg("\"%s\" is missing from its place in:\n%s", *texts, log);
}

#define ASSERT_LOG(log, ...) assert_in_order(log, (const char *const[]){ __VA_ARGS__, NULL })

/* One pair in `every` is left. */
static struct link **new_sparse_pairs(size_t count, size_t every)
{
	struct link **pairs = new_old_pairs(count);

	for (size_t i = 0; i < count; i++)
		if (i % every)
			pairs[i] = NULL;
	return pairs;
}

static void check_pairs(struct link **pairs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (pairs[i])
			check_pair(pairs[i], i);
}

static uintptr_t *note_addresses(struct link **pairs, size_t count)
{
	uintptr_t *addresses = malloc(count * sizeof(*addresses));

	CHECK(addresses);
	for (size_t i = 0; i < count; i++)
		addresses[i] = (uintptr_t)pairs[i];
	return addresses;
}

/* Frees the addresses. */
static size_t count_moved(struct link **pairs, size_t count, uintptr_t *addresses)
{
	size_t moved = 0;

	for (size_t i = 0; i < count; i++)
		moved += addresses[i] != (uintptr_t)pairs[i];
	free(addresses);
	return moved;
}

static void sweep_and_refill(void)
{
	struct link **pairs = new_sparse_pairs(PAIRS, 4);
	uintptr_t *addresses = note_addresses(pairs, PAIRS), lowest = UINTPTR_MAX, highest = 0;
	uint64_t before = heap_stats().old.used;
	size_t in_holes = 0;

	for (size_t i = 0; i < PAIRS; i += 4) {
		lowest = min_size(lowest, addresses[i]);
		highest = max_size(highest, addresses[i]);
	}
	run_cycle_to(STEP_NONE);
	pgc_collect_young();
	CHECK(heap_stats().old.used < before - PAIRS * PAIR_BYTES / 8 * 5);
	CHECK(count_moved(pairs, PAIRS, addresses) < 100);
	for (size_t i = 1; i < PAIRS; i += 4)
		pairs[i] = new_pair(i);
	pgc_collect_young();
	for (size_t i = 1; i < PAIRS; i += 4)
		in_holes += (uintptr_t)pairs[i] - lowest < highest - lowest;
	CHECK(in_holes > PAIRS / 5);
	check_pairs(pairs, PAIRS);
}

static void cms_sweeps_into_free_lists(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("cms", "tenuring-threshold=0,verify=1", sweep_and_refill),
		   "Concurrent Cycle\n", "Pause Initial Mark", "Pause Remark", "Concurrent Cycle ");
}

static void evacuate_around_a_pin(void)
{
	struct link **pairs = new_sparse_pairs(PAIRS, 4), *volatile pinned = pairs[PAIRS / 2];
	uint64_t before = heap_stats().old.used, fulls = heap_stats().full_collections;

	run_cycle_to(STEP_NONE);

	/* The remembered sets are built, and only its card tells of this pointer. */
	struct link **holder = pgc_new_fixed_pointers(1);
	uintptr_t *addresses = note_addresses(pairs, PAIRS);

	holder[0] = pairs[PAIRS / 4];
	for (int i = 0; i < 40; i++)
		pgc_collect_young();
	CHECK(count_moved(pairs, PAIRS, addresses) > PAIRS / 8);
	CHECK(pairs[PAIRS / 2] == pinned && holder[0] == pairs[PAIRS / 4]);
	CHECK(heap_stats().old.used < before - PAIRS * PAIR_BYTES / 2);
	CHECK(heap_stats().full_collections == fulls);
	check_pairs(pairs, PAIRS);
}

static void g1_evacuates_sparse_regions(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("g1", in_guest() ? "" : "verify=1", evacuate_around_a_pin),
		   "Pause Young (Concurrent Start)", "Concurrent Mark Cycle\n", "Pause Remark",
		   "Pause Cleanup", "Concurrent Mark Cycle ", "Pause Young (Mixed)",
		   "Pause Young (Normal)");
}

static void a_short_target_spreads_mixed_collections(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("g1", "pause-target=100us", evacuate_around_a_pin), "(Mixed)",
		   "(Mixed)", "(Mixed)", "(Mixed)");
}

static void drop_humongous_objects(void)
{
	char **keeper = pgc_new_fixed_pointers(1);

	for (int i = 0; i < (in_guest() ? 40 : 200); i++) {
		char *made = i % 2 ? pgc_new_bytes(MIB) : pgc_new_pointers(MIB / sizeof(void *));

		CHECK(made && !made[0]);
		if (i % 16 == 1)
			keeper[0] = made;
		if (i % 2)
			made[0] = (char)i;
		CHECK(!i || keeper[0][0] == (char)((i - 1) / 16 * 16 + 1));
	}
	CHECK(heap_stats().full_collections == 0 && heap_stats().concurrent_cycles == 0);
}

static void keep_humongous_objects(void)
{
	void **kept = pgc_new_pointers(20);

	for (int i = 0; i < 20; i++)
		CHECK((kept[i] = pgc_new_bytes(MIB)));
}

static void g1_treats_humongous_objects_apart(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("g1", "verify=1", drop_humongous_objects),
		   "Pause Young (Normal) (G1 Humongous Allocation)");
	ASSERT_LOG(run_with_cycles("g1", "marking-trigger=20,heap-max=48m", keep_humongous_objects),
		   "Pause Young (Concurrent Start) (G1 Humongous Allocation)");
}

/* Promotes garbage: each pair outlives a few young collections. */
static void churn(bool (*until)(void))
{
	struct link **pairs = new_old_pairs(PAIRS / 4);

	for (size_t i = 0; i % 1024 || !until(); i++) {
		CHECK(i < 100 * PAIRS);
		check_pair(pairs[i % (PAIRS / 4)], i % (PAIRS / 4));
		pairs[i % (PAIRS / 4)] = new_pair(i % (PAIRS / 4));
	}
}

static bool a_full_collection_ran(void)
{
	return heap_stats().full_collections > 1;
}

static void outrun_the_cycle(void)
{
	cycle_hold_at(STEP_MARK);
	churn(a_full_collection_ran);
}

#define CHURNING "heap-max=12m,young-size=1m,tenuring-threshold=0"

static void a_cycle_that_is_outrun_ends_in_a_full_collection(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("cms", CHURNING ",marking-trigger=50", outrun_the_cycle),
		   "Pause Initial Mark", "Pause Full (Concurrent Mode Failure)");
	ASSERT_LOG(run_with_cycles("g1", CHURNING ",marking-trigger=50", outrun_the_cycle),
		   "(Concurrent Start)", "Pause Full (G1 Compaction Pause)");
	ASSERT_LOG(run_with_cycles("z", CHURNING ",marking-trigger=50", outrun_the_cycle),
		   "Allocation Stall", "Pause Full (Allocation Failure)");
}

static bool three_cycles_ran(void)
{
	/* However busy the machine, the marker keeps up. */
	cycle_complete();
	return heap_stats().concurrent_cycles >= 3;
}

static void let_cycles_keep_up(void)
{
	churn(three_cycles_ran);
	CHECK(heap_stats().full_collections == 1);
}

static void cycles_start_by_themselves(void **state)
{
	(void)state;
	expect_success("collector=cms," CHURNING, let_cycles_keep_up);
	expect_success("collector=g1," CHURNING, let_cycles_keep_up);
	expect_success("collector=z," CHURNING, let_cycles_keep_up);
}

static const char *expected_compactions;

static void compact_as_expected(void)
{
	for (const char *expected = expected_compactions; *expected; expected++) {
		struct link **pairs = new_sparse_pairs(PAIRS / 10, 2);
		uintptr_t *addresses = note_addresses(pairs, PAIRS / 10);

		for (int i = expected - expected_compactions; i >= 0; i--) {
			free(addresses);
			addresses = note_addresses(pairs, PAIRS / 10);
			collect_now(SCOPE_FULL, "Test");
		}
		CHECK((count_moved(pairs, PAIRS / 10, addresses) > 100) == (*expected == 'y'));
		check_pairs(pairs, PAIRS / 10);
	}
}

static void allocate_across_fragments(void)
{
	struct link **pairs = new_sparse_pairs(PAIRS, 8);

	CHECK(pgc_new_bytes(8 * MIB));
	check_pairs(pairs, PAIRS);
}

static void cms_compacts_when_told_or_forced(void **state)
{
	(void)state;
	expected_compactions = "y";
	run_with_cycles("cms", "", compact_as_expected);
	expected_compactions = "nny";
	run_with_cycles("cms", "cms-fulls-before-compaction=2", compact_as_expected);
	expected_compactions = "nnn";
	run_with_cycles("cms", "cms-compact=0", compact_as_expected);
	run_with_cycles("cms", "cms-compact=0,heap-max=12m", allocate_across_fragments);
}

static void outgrow_the_free_regions(void)
{
	struct link **pairs = pgc_new_fixed_pointers(PAIRS);

	for (size_t i = 0; i < PAIRS; i++)
		pairs[i] = new_pair(i);
	check_pairs(pairs, PAIRS);
	CHECK(heap_stats().full_collections == 0);
}

static void evacuation_failure_is_handled_in_place(void **state)
{
	(void)state;
	ASSERT_LOG(run_with_cycles("g1", "heap-max=10m,young-size=8m,verify=1",
				   outgrow_the_free_regions),
		   "To-space exhausted");
}

static size_t least_eden, most_eden;

static void check_eden(void)
{
	struct link **pairs = pgc_new_fixed_pointers(PAIRS / 4);

	for (size_t i = 0; heap_stats().young_collections < 4; i = (i + 1) % (PAIRS / 4))
		pairs[i] = new_pair(i);
	CHECK(heap_stats().eden.capacity >= least_eden && heap_stats().eden.capacity <= most_eden);
}

static void eden_follows_the_pause_target(void **state)
{
	(void)state;
	least_eden = 5 * MIB;
	most_eden = 11 * MIB;
	run_with_cycles("g1", "heap-min=32m,pause-target=60s", check_eden);
	least_eden = 0;
	most_eden = 2 * MIB;
	run_with_cycles("g1", "heap-min=32m,pause-target=100us", check_eden);
}

static void sleep_through_a_cycle(void)
{
	struct link **pairs = new_old_pairs(PAIRS);

	collect_now(SCOPE_CYCLE, "Test");
	CHECK(pgc_new_fixed_bytes(1));
	while (cycle_is_working())
		CHECK(nanosleep(&(struct timespec){ 0, 2 * NS_PER_MS }, NULL) == 0);
	CHECK(nanosleep(&(struct timespec){ 0, 20 * NS_PER_MS }, NULL) == 0);
	while (!heap_stats().concurrent_cycles)
		CHECK(new_link(0));
	check_pairs(pairs, PAIRS);
}

static void a_cycle_interrupts_no_sleep(void **state)
{
	(void)state;
	run_with_cycles("cms", "", sleep_through_a_cycle);
	run_with_cycles("g1", "", sleep_through_a_cycle);
	run_with_cycles("z", "relocation-limit=100", sleep_through_a_cycle);
}

/* One object fills much of eden, so that a remark never looks cheap. */
static void allocate_until_the_remark(void)
{
	run_cycle_to(STEP_REMARK);
	cycle_hold_at(STEP_SWEEP);
	for (uint64_t before = heap_stats().young_collections;
	     heap_stats().young_collections == before;)
		CHECK(pgc_new_bytes(100 * KIB));
	CHECK(cycle_step() != STEP_REMARK);
}

static void a_remark_waits_for_one_young_collection_at_most(void **state)
{
	(void)state;
	run_with_cycles("cms", "young-size=256k,pause-target=100us", allocate_until_the_remark);
	run_with_cycles("g1", "young-size=256k,pause-target=100us", allocate_until_the_remark);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cms_sweeps_into_free_lists),
		cmocka_unit_test(g1_evacuates_sparse_regions),
		cmocka_unit_test(a_short_target_spreads_mixed_collections),
		cmocka_unit_test(g1_treats_humongous_objects_apart),
		cmocka_unit_test(a_cycle_that_is_outrun_ends_in_a_full_collection),
		cmocka_unit_test(cycles_start_by_themselves),
		cmocka_unit_test(cms_compacts_when_told_or_forced),
		cmocka_unit_test(evacuation_failure_is_handled_in_place),
		cmocka_unit_test(eden_follows_the_pause_target),
		cmocka_unit_test(a_cycle_interrupts_no_sleep),
		cmocka_unit_test(a_remark_waits_for_one_young_collection_at_most),
	};

	return run_suite(tests);
}
