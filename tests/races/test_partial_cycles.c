// SPDX-License-Identifier: MIT
/* z marks only the regions that it has lately tenured in place. The tests choose when. */
#include "support/child.h"
#include "support/cycles.h"
#include "support/population.h"
#include "support/shadow.h"
#include "support/suite.h"

#include "concurrent/recent.h"
#include "cycle/marking.h"
#include "heap/regions.h"
#include "policy/policy.h"

#include <pagegc/references.h>
#include <stdlib.h>

static size_t partial_cycles;
/* Out of 8. */
static int in_place_odds, cycle_odds, partial_odds = 8;
static unsigned int seed = 3;

void __real_recent_hand_over(void);

void __wrap_recent_hand_over(void)
{
	__atomic_fetch_add(&partial_cycles, 1, __ATOMIC_RELAXED);
	__real_recent_hand_over();
}

bool __wrap_policy_tenures_in_place(struct policy *policy, bool may)
{
	(void)policy;
	return may && rand_r(&seed) % 8 < in_place_odds;
}

bool __wrap_policy_wants_cycle(struct policy *policy, const struct measurements *now, size_t wanted)
{
	(void)policy, (void)now, (void)wanted;
	return rand_r(&seed) % 8 < cycle_odds;
}

enum cycle_extent __wrap_policy_choose_extent(struct policy *policy, const struct measurements *now,
					      size_t recent)
{
	(void)policy, (void)now, (void)recent;
	return rand_r(&seed) % 8 < partial_odds ? EXTENT_RECENT : EXTENT_WHOLE;
}

static void provoke_cycle(void)
{
	for (cycle_odds = 8; !cycle_step();)
		make_garbage(KIB);
	cycle_odds = 0;
	run_cycle_to(STEP_NONE);
}

enum { PAIRS = 4096, APART = 64 };

/* Only old slots hold the pairs: some written while those were young, and some afterwards. */
static no_inline void fill(struct link **early, struct link **late, pgc_ref **weak)
{
	for (size_t i = 0; i < 2 * PAIRS; i++)
		early[i * APART] = new_pair(i);
	for (size_t i = 0; i < PAIRS; i++)
		weak[i] = pgc_weak_new(new_pair(i), NULL, NULL);
	/* The pause that tenures them finds their cards remembered, and not written. */
	collect_young();
	in_place_odds = 8;
	make_garbage(32 * MIB);
	for (size_t i = 0; i < PAIRS; i++) {
		late[i * APART] = early[(PAIRS + i) * APART];
		early[(PAIRS + i) * APART] = NULL;
	}
	make_garbage(8 * MIB);
}

static void hold_from_old_slots(void)
{
	struct link **early = pgc_new_fixed_pointers(2 * PAIRS * APART);
	struct link **late = pgc_new_fixed_pointers(PAIRS * APART);
	pgc_ref **weak = pgc_new_fixed_pointers(PAIRS);

	fill(early, late, weak);
	CHECK_AT_LEAST(regions_bytes_of(KIND(REGION_OLD)), 32 * MIB);
	provoke_cycle();
	CHECK_EQUAL(partial_cycles, 1);
	CHECK_AT_MOST(regions_bytes_of(KIND(REGION_OLD)), 24 * MIB);
	in_place_odds = 0;
	new_old_pairs(4 * PAIRS);
	make_garbage(32 * MIB);
	for (size_t i = 0; i < PAIRS; i++) {
		check_pair(early[i * APART], i);
		check_pair(late[i * APART], PAIRS + i);
		CHECK(!pgc_ref_get(weak[i]) || ((struct link *)pgc_ref_get(weak[i]))->value == i);
	}
}

#define ROOMY "collector=z,heap-min=128m,heap-max=128m,young-size=16m,survivor-ratio=2"

static void old_slots_keep_recent_objects(void **state)
{
	(void)state;
	expect_success(ROOMY ",verify=1", hold_from_old_slots);
	expect_success(ROOMY, hold_from_old_slots);
}

static void move_old_objects(void)
{
	struct link **pairs = new_old_pairs(PAIRS);

	in_place_odds = 8;
	run_cycle_to(STEP_RELOCATE_START);
	make_garbage(16 * MIB);
	CHECK(recent_bytes());
	run_cycle_to(STEP_NONE);
	CHECK_EQUAL(recent_bytes(), 0);

	make_garbage(16 * MIB);
	pgc_collect();
	CHECK_EQUAL(recent_bytes(), 0);
	provoke_cycle();
	CHECK_EQUAL(partial_cycles, 0);
	provoke_cycle();
	CHECK_EQUAL(partial_cycles, 1);
	for (size_t i = 0; i < PAIRS; i++)
		check_pair(pairs[i], i);
}

static void no_region_is_recent_once_objects_have_moved(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(ROOMY ",relocation-limit=100", move_old_objects);
}

static no_inline pgc_ref *drop_old_object(void)
{
	struct link **holder = new_old_pairs(1);
	pgc_ref *weak = pgc_weak_new(holder[0], NULL, NULL);

	pgc_collect();
	/* The first marking after a full collection is whole. */
	provoke_cycle();
	holder[0] = NULL;
	return weak;
}

/* The hold stands for another thread, which begins a cycle just after the caller saw none. */
static void ask_during_partial_cycles(void)
{
	struct link **pairs = new_old_pairs(PAIRS);

	in_place_odds = 8;
	for (enum step step = STEP_CLEAR_MARKS; step <= STEP_SWEEP_REMAINDER; step++) {
		if (!collector->plan->steps[step].name || step == STEP_RELOCATE_START)
			continue;

		pgc_ref *weak = drop_old_object();

		for (size_t i = 0; i < PAIRS; i++)
			pairs[i] = new_pair(i);
		cycle_hold_at(step);
		for (cycle_odds = 8; !cycle_step();)
			make_garbage(KIB);
		cycle_odds = 0;
		run_cycle_to(step);
		CHECK(marking_is_partial());
		pgc_collect_concurrently();
		run_cycle_to(STEP_NONE);
		CHECK(!pgc_ref_get(weak));
		for (size_t i = 0; i < PAIRS; i++)
			check_pair(pairs[i], i);
	}
}

static void a_request_gets_a_whole_cycle(void **state)
{
	(void)state;
	expect_success("collector=z,heap-max=64m,young-size=2m,verify=1",
		       ask_during_partial_cycles);
}

static bool add_garbage(uint64_t *random)
{
	(void)random;
	make_garbage(128 * KIB);
	return true;
}

static void run_shadow(void)
{
	in_place_odds = 5, cycle_odds = 3, partial_odds = 6;
	shadow_run(&(struct shadow_run){
		.seed = 6, .threads = 3, .steps = 6000, .after_turn = add_garbage });
	CHECK_AT_LEAST(partial_cycles, 1);
}

#define BUSY "collector=z,heap-max=64m,young-size=256k,region-size=128k"

static void graphs_match_their_shadows(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(BUSY ",verify=1", run_shadow);
	expect_success(BUSY ",relocation-limit=100", run_shadow);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(old_slots_keep_recent_objects),
		cmocka_unit_test(no_region_is_recent_once_objects_have_moved),
		cmocka_unit_test(a_request_gets_a_whole_cycle),
		cmocka_unit_test(graphs_match_their_shadows),
	};

	return run_suite(tests);
}
