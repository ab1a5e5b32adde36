// SPDX-License-Identifier: MIT
/* How much mixed collections and relocation take on. */
#include "support/policy_model.h"

#include "policy/compaction.h"

/* Of 160 candidates. A pause plans for 12 ms, and a byte takes 1 ns to copy and 0.1 ns to scan. */
static void a_mixed_collection_takes_what_fits(void **state)
{
	static const struct {
		const char *name;
		size_t old_mib, live, card_bytes, count;
	} rows[] = {
		{ "the pause", 100, MIB, 0, 11 },
		{ "with its cards", 100, MIB, 5 * MIB, 7 },
		{ "or the capacity", 20, MIB, 0, 10 },
		{ "but one at least", 20, 20 * MIB, 0, 1 },
		{ "an eighth in a full heap", 800, MIB, 0, 21 },
		{ "and enough to pay for the cards", 100, MIB, 20 * MIB, 34 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with("collector=g1", row->old_mib * MIB);

		struct collection_set set = policy_empty_set(&model, &now, 160);

		while (policy_extend_set(&model, &set, row->live, set.count ? row->card_bytes : 0))
			continue;
		EXPECT(row->name, set.count, row->count);
	}
}

/* A pause plans for 400 microseconds. */
static void a_relocation_step_fits_its_pause(void **state)
{
	static const struct {
		const char *name;
		size_t pages;
		uint64_t pause_us, post_pause_us;
		size_t next_pages;
	} rows[] = {
		{ "in half of it", 100, 100, 0, 200 },
		{ "and its repair in all of it", 100, 100, 400, 100 },
		{ "a few pages count as 32", 1, 100, 0, 64 },
		{ "however slow", 100, 10000, 0, 32 },
		{ "however fast", 100, 1, 0, 1024 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		/* Pauses then plan for 400 us. */
		start_with("collector=z,pause-target=5ms", 100 * MIB);
		EXPECT("at first", policy_relocation_pages(&model), 80);
		policy_after_relocation(&model, row->pages, row->pause_us * NS_PER_US,
					row->post_pause_us * NS_PER_US);
		EXPECT(row->name, policy_relocation_pages(&model), row->next_pages);
	}
	EXPECT("rest", policy_relocation_rest_ns(1000, 2000), 30000);
}

static void relocation_leaves_the_holes_that_promotion_will_fill(void **state)
{
	(void)state;
	start_with("collector=z", 400 * MIB);
	for (size_t promoted = 0; promoted < 200 * MIB;) {
		promoted += model.sizes.eden_size / 4;
		collect_young(0.25, 1, NS_PER_US);
	}
	policy_after_marking(&model, &now, 400 * MIB, 400 * MIB);
	EXPECT("in a steady state", policy_garbage_to_leave(&model, &now, 0), 400 * MIB);
	policy_after_marking(&model, &now, 400 * MIB, 400 * MIB);
	EXPECT("without promotion", policy_garbage_to_leave(&model, &now, 0), GIB / 20.0);
	for (int i = 0; i < 100; i++)
		collect_young(0.25, 1, NS_PER_US);
	policy_after_marking(&model, &now, 40 * MIB, 40 * MIB);
	EXPECT("in a heap that shrinks", policy_garbage_to_leave(&model, &now, 0),
	       policy_tolerable_garbage(&model));
}

/* Promotion needs 32 MiB, and as much again to spare unless there are holes for it. */
static void relocation_gives_up_regions_in_a_full_heap(void **state)
{
	static const struct {
		size_t free_mib, holes_mib, regions;
	} rows[] = { { 70, 0, 0 }, { 60, 0, 4 }, { 60, 40, 0 }, { 30, 40, 4 } };

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with("collector=z", GIB - row->free_mib * MIB);
		now.listed_holes = row->holes_mib * MIB;
		EXPECT("z", policy_regions_to_give_up(&model, &now), row->regions);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mixed_collection_takes_what_fits),
		cmocka_unit_test(a_relocation_step_fits_its_pause),
		cmocka_unit_test(relocation_leaves_the_holes_that_promotion_will_fill),
		cmocka_unit_test(relocation_gives_up_regions_in_a_full_heap),
	};

	return run_suite(tests);
}
