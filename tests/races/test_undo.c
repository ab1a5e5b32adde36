// SPDX-License-Identifier: MIT
/* z gives up an evacuation that overruns its pause, and tenures eden in place. */
#include "support/child.h"
#include "support/cycles.h"
#include "support/population.h"
#include "support/shadow.h"
#include "support/suite.h"
#include "support/undo.h"

#include <pagegc/references.h>
#include <stdlib.h>

static void keep_all_of_a_sudden(void)
{
	enum { COUNT = 16 * MIB / sizeof(struct link) };
	struct link *list = NULL;

	make_garbage(64 * MIB);
	/* An eden of which only the end survives would be a warning, and the next be planned for
	 * it. */
	pgc_collect_young();
	CHECK_EQUAL(undone, 0);
	for (size_t i = 0; i < COUNT; i++) {
		struct link *link = new_link(i);

		link->next = list;
		list = link;
	}
	CHECK_AT_LEAST(undone, 1);
	CHECK_AT_MOST(undone, 3);
	make_garbage(16 * MIB);
	for (size_t i = COUNT; i--; list = list->next)
		CHECK(list->value == i);
}

static void a_change_of_phase_is_undone(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=z,heap-min=256m,heap-max=256m,pause-target=300us",
		       keep_all_of_a_sudden);
}

enum { PAIRS = 4096, LARGE_SLOTS = 300000 };

/* Old, pinned and large objects all point to the same young ones, and so do weak references. */
static void share_young_objects(void)
{
	struct link **old = pgc_new_fixed_pointers(PAIRS);
	pgc_ref **weak = pgc_new_fixed_pointers(PAIRS);

	forced_within = 512 * KIB;
	for (size_t round = 0; round < 200 && undone < 6; round++) {
		struct link **large = pgc_new_pointers(LARGE_SLOTS),
			    **volatile pinned = pgc_new_pointers(PAIRS);

		for (size_t i = 0; i < PAIRS; i++) {
			old[i] = large[i * 64] = pinned[i] = new_pair(round + i);
			weak[i] = pgc_weak_new(old[i]->next, NULL, NULL);
		}
		make_garbage(2 * MIB);
		for (size_t i = 0; i < PAIRS; i++) {
			check_pair(old[i], round + i);
			CHECK(large[i * 64] == old[i] && pinned[i] == old[i]);
			CHECK(pgc_ref_get(weak[i]) == old[i]->next);
		}
	}
	CHECK_AT_LEAST(undone, 6);
}

static void every_pointer_is_as_it_was(void **state)
{
	(void)state;
	expect_success("collector=z,heap-max=128m,young-size=2m,verify=1,workers=1",
		       share_young_objects);
	expect_success("collector=z,heap-max=128m,young-size=2m,workers=3", share_young_objects);
}

static void run_shadow(void)
{
	forced_within = 32 * KIB;
	shadow_run(&(struct shadow_run){
		.seed = 4, .threads = 3, .steps = 6000, .turns_per_cycle = 16 });
	CHECK_AT_LEAST(undone, 5);
}

static void graphs_match_their_shadows(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=z,heap-max=64m,young-size=256k,verify=1", run_shadow);
	expect_success("collector=z,heap-max=64m,young-size=256k,workers=4", run_shadow);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_change_of_phase_is_undone),
		cmocka_unit_test(every_pointer_is_as_it_was),
		cmocka_unit_test(graphs_match_their_shadows),
	};

	return run_suite(tests);
}
