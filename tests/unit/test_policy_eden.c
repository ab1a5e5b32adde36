// SPDX-License-Identifier: MIT
/* The size of eden, and when its survivors become old. */
#include "support/policy_model.h"

static void eden_settles_where_its_costs_say(void **state)
{
	static const struct {
		const char *name, *settings;
		double survival;
		uint64_t fixed_us;
		size_t eden;
		bool is_in_place;
	} rows[] = {
		{ "cheap pauses keep it in the cache", "collector=parallel", 0.001, 10,
		  .eden = 6 * MIB },
		{ "dear ones give it its whole share", "collector=parallel", 0.5, 10,
		  .eden = 312 * MIB },
		{ "or what fits 60% of the target", "collector=g1", 0.5, 2000, .eden = 20000000 },
		{ "or 70%", "collector=sticky,pause-target=20ms", 0.4, 200, .eden = 34500000 },
		{ "its size may be fixed", "collector=sticky,young-size=3m", 0.5, 10,
		  .eden = 3 * MIB },
		{ "short pauses keep it small", "collector=z", 0.05, 5, .eden = 1500000 },
		{ "but not if they are mostly overhead", "collector=z", 0.1, 120, .eden = 1534000 },
		{ "or tracing takes much of the time", "collector=z", 0.4, 30, .eden = 1408000 },
		{ "survivors stay in place", "collector=z", 0.9, 10, 16 * MIB / 64 * 63, true },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, 400 * MIB);
		for (int i = 0; i < 100; i++)
			collect_young(row->survival, 1, row->fixed_us * NS_PER_US);
		EXPECT(row->name, model.sizes.eden_size, row->eden);
		EXPECT(row->name, policy_tenures_in_place(&model, true), row->is_in_place);
	}
}

static void eden_grows_with_the_time_of_mark_procedures(void **state)
{
	static const struct {
		const char *name;
		size_t live;
		uint64_t ms;
		size_t young_size;
	} rows[] = {
		{ "in proportion", 64 * MIB, 12, 96000000 },
		{ "up to twice the live data", 64 * MIB, 200, 128 * MIB },
		{ "or the usual limit", 4 * MIB, 200, 48 * MIB },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with("collector=sticky", row->live);
		now.procedures_ns = row->ms * NS_PER_MS;
		collect_young(0, 1, now.procedures_ns);
		EXPECT(row->name, model.sizes.young_size, row->young_size);
	}
}

static void a_low_heap_min_lowers_the_least_eden(void **state)
{
	static const struct {
		const char *settings;
		size_t young_size;
	} rows[] = {
		{ "collector=sticky", 8 * MIB },
		{ "heap-min=16m", 8 * MIB },
		{ "heap-min=2m", MIB },
		{ "heap-max=12m", 4 * MIB },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, 0);
		collect_young(0, 1, NS_PER_US);
		EXPECT(row->settings, model.sizes.young_size, row->young_size);
	}
}

static void whole_pauses_follow_the_size_of_the_heap(void **state)
{
	static const struct {
		const char *name, *settings;
		size_t live_mib;
		double survival;
		size_t eden;
	} rows[] = {
		{ "a small heap has 1.2 ms", "collector=sticky", 40, 0.5, 2400000 },
		{ "a larger one more", "collector=sticky", 200, 0.25, 16700000 },
		{ "up to 70% of the target", "collector=sticky", 600, 0.5, 13980000 },
		{ "or what is asked", "collector=sticky,pause-target=5ms", 40, 0.5, 6980000 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, row->live_mib * MIB);
		now.needs_whole_pauses = true;
		for (int i = 0; i < 100; i++)
			collect_young(row->survival, 1, 10 * NS_PER_US);
		EXPECT(row->name, model.sizes.eden_size, row->eden);
	}
}

static void copying_is_not_given_up_while_the_usual_share_survives(void **state)
{
	(void)state;
	start_with("collector=z", 100 * MIB);
	for (int i = 0; i < 50; i++)
		collect_young(0.1, 0.05, 500 * NS_PER_US);
	assert_true(model.sizes.eden_size / 5 > model.pause_target / 2);
	assert_in_range(policy_least_copying(&model), model.sizes.eden_size / 5,
			model.sizes.eden_size / 2);
}

static void the_tenuring_threshold_keeps_survivors_in_half_their_space(void **state)
{
	static const struct {
		const char *settings;
		size_t percent_by_age, percent_lasting;
		unsigned int threshold;
	} rows[] = {
		{ "collector=serial", 1, 0, 15 },
		{ "collector=serial", 20, 0, 3 },
		{ "collector=serial", 60, 100, 1 },
		{ "collector=serial,tenuring-threshold=2", 20, 0, 2 },
		{ "collector=parallel,survivor-ratio=8,young-size=10m", 20, 50, 3 },
		{ "collector=parallel,survivor-ratio=8,young-size=10m", 20, 90, 0 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		size_t by_age[SAMPLED_AGES];

		start_with(row->settings, 100 * MIB);
		for (size_t age = 0; age < SAMPLED_AGES; age++)
			by_age[age] = model.sizes.survivor_size / 100 * row->percent_by_age;
		now.now_ns += NS_PER_MS;
		policy_after_young(
			&model, &now,
			&(struct young_sample){ .eden = model.sizes.eden_size,
						.survivors = MIB,
						.from_survivors = MIB / 100 * row->percent_lasting,
						.bytes_by_age = by_age },
			0);
		EXPECT(row->settings, model.sizes.tenuring_threshold, row->threshold);
	}
}

/* One marked eden, and the run of unmarked ones that follows. Returns the bytes of those. */
static size_t collect_run(double survival)
{
	size_t bytes = 0;

	collect_young(survival, 1, 10 * NS_PER_US);
	while (policy_tenures_in_place(&model, true)) {
		size_t eden = model.sizes.eden_size;

		policy_after_young(&model, &now,
				   &(struct young_sample){ .is_in_place = true,
							   .eden = eden,
							   .promoted = eden,
							   .bytes_by_age = no_ages },
				   0);
		bytes += eden;
	}
	return bytes;
}

static void lasting_edens_become_old_unmarked(void **state)
{
	static const struct {
		const char *name, *settings;
		size_t live_mib, freed_mib;
		double survival;
		size_t run_mib;
	} rows[] = {
		{ "a growing heap risks a quarter", "collector=sticky", 400, 0, 0.95, 100 },
		{ "and more if cycles free much", "collector=sticky", 400, 50, 0.95, 500 },
		{ "marking frees enough", "collector=sticky", 400, 0, 0.85, 0 },
		{ "the limit is near", "collector=sticky", 800, 0, 1, 0 },
		{ "sizes are fixed", "collector=sticky,adaptive=0", 400, 0, 1, 0 },
		{ "eden's is", "collector=sticky,young-size=8m", 400, 0, 1, 0 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, (row->live_mib + row->freed_mib) * MIB);
		policy_cycle_begins(&model, &now);
		set_old(row->live_mib * MIB);
		policy_after_marking(&model, &now, now.old_used, now.old_used);
		assert_true(collect_run(row->survival) <= 32 * MIB);
		for (int i = 0; i < 10; i++)
			collect_run(row->survival);
		EXPECT(row->name, collect_run(row->survival), row->run_mib * MIB);
		EXPECT(row->name, collect_run(0.5), 0);
	}
}

static void tenuring_in_place_leaves_holes_half_of_the_slack(void **state)
{
	(void)state;
	for (size_t holes_mib = 80; holes_mib <= 100; holes_mib += 20) {
		start_with("collector=z", 100 * MIB);
		now.listed_holes = holes_mib * MIB;
		collect_young(1, 1, NS_PER_US);
		assert_int_equal(policy_tenures_in_place(&model, true), holes_mib == 80);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eden_settles_where_its_costs_say),
		cmocka_unit_test(eden_grows_with_the_time_of_mark_procedures),
		cmocka_unit_test(a_low_heap_min_lowers_the_least_eden),
		cmocka_unit_test(whole_pauses_follow_the_size_of_the_heap),
		cmocka_unit_test(copying_is_not_given_up_while_the_usual_share_survives),
		cmocka_unit_test(the_tenuring_threshold_keeps_survivors_in_half_their_space),
		cmocka_unit_test(lasting_edens_become_old_unmarked),
		cmocka_unit_test(tenuring_in_place_leaves_holes_half_of_the_slack),
	};

	return run_suite(tests);
}
