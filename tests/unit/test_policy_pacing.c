// SPDX-License-Identifier: MIT
/* When a cycle starts, how it slows threads, and how long its pauses may take. */
#include "support/policy_model.h"

/* The old generation grows from 100 MiB, by one in each millisecond. */
static void a_cycle_starts_in_time_to_reach_its_goal(void **state)
{
	static const struct {
		const char *settings;
		uint64_t marking_ms;
		size_t start_mib;
	} rows[] = {
		/* The goal is 250 MiB, and the lead half as much again as a marking takes. */
		{ "collector=cms,heap-slack=300", 20, 220 },
		{ "collector=cms,heap-slack=300", 30, 205 },
		/* However late it is, a share of the room is used first. */
		{ "collector=cms,heap-slack=300", 500, 190 },
		{ "collector=sticky,heap-slack=300,young-size=1m", 500, 190 },
		{ "collector=cms,marking-trigger=50", 20, 512 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, 100 * MIB);
		policy_cycle_begins(&model, &now);
		now.now_ns += row->marking_ms * NS_PER_MS;
		settings.adaptive = 0;
		policy_after_marking(&model, &now, 100 * MIB, 100 * MIB);
		for (; !policy_wants_cycle(&model, &now, 0); now.now_ns += NS_PER_MS)
			set_old(now.old_used + MIB);
		EXPECT(row->settings, now.old_used, row->start_mib * MIB);
	}
}

static void a_cycle_starts_before_medium_holes_are_used_up(void **state)
{
	(void)state;
	start_with("collector=z", 100 * MIB);
	end_marking(100 * MIB);
	set_old(400 * MIB);
	for (now.medium_holes = 300 * MIB; !policy_wants_cycle(&model, &now, 0);
	     now.medium_holes -= MIB)
		assert_true(now.medium_holes > 100 * MIB);
	assert_true(now.medium_holes < 250 * MIB);
}

/* The last cycle found no garbage. The next may never end unless the program helps. */
static void growth_is_trusted_only_so_far_in_one_cycle(void **state)
{
	(void)state;
	start_with("collector=sticky,heap-slack=10", 100 * MIB);
	end_marking(100 * MIB);
	policy_cycle_begins(&model, &now);
	while (!policy_outlook(&model, &now).is_past_plan)
		set_old(now.old_used + MIB);
	EXPECT("growing", now.old_used, 149 * MIB);
}

/* No cycle has run, so marking is taken to need a nanosecond for each byte. */
static void the_delay_grows_as_the_room_shrinks(void **state)
{
	static const struct {
		const char *settings;
		size_t footprint_mib;
		double ns_per_byte;
	} rows[] = {
		/* The plan ends at 130 MiB, after a stretch of 10. */
		{ "collector=g1", 119, 0 },
		{ "collector=g1", 125, 12.5 },
		{ "collector=g1", 130, 26 },
		{ "collector=g1", 500, 200 },
		/* The headroom ends at 960 MiB, after a stretch of 128. */
		{ "collector=z", 800, 0 },
		{ "collector=z", 896, 7 },
		{ "collector=z", 944, 51.6 },
		{ "collector=z", 960, 960 * MIB },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, 100 * MIB);
		EXPECT(row->settings, policy_delay_ns(&model, row->footprint_mib * MIB, KIB, true),
		       row->ns_per_byte * KIB);
		EXPECT(row->settings, policy_delay_ns(&model, row->footprint_mib * MIB, KIB, false),
		       0);
	}
}

/* The target is 10 ms. */
static void each_try_at_ending_a_marking_gets_more_time(void **state)
{
	static const struct {
		unsigned int failed_tries;
		uint64_t spent_us, rescanned, assist_us, cell_remark_us, remark_us;
	} rows[] = {
		{ 0, 2000, 0, 7000, 4500, 5000 },    { 0, 2000, 10000000, 7000, 4500, 8000 },
		{ 0, 40000, 0, 7000, 42500, 20000 }, { 3, 2000, 0, 8438, 10438, 5000 },
		{ 5, 2000, 0, 18984, 20984, 11250 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		uint64_t spent = row->spent_us * NS_PER_US;

		start_with("collector=sticky", 100 * MIB);
		policy_cycle_begins(&model, &now);
		for (unsigned int i = 0; i < row->failed_tries; i++)
			policy_cell_remark_ns(&model, spent);

		struct policy twin = model;

		EXPECT("assist", policy_assist_ns(&twin), row->assist_us * NS_PER_US);
		EXPECT("cells", policy_cell_remark_ns(&model, spent),
		       row->cell_remark_us * NS_PER_US);
		EXPECT("regions",
		       policy_remark_ns(&model, spent, row->rescanned, row->failed_tries),
		       row->remark_us * NS_PER_US);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cycle_starts_in_time_to_reach_its_goal),
		cmocka_unit_test(a_cycle_starts_before_medium_holes_are_used_up),
		cmocka_unit_test(growth_is_trusted_only_so_far_in_one_cycle),
		cmocka_unit_test(the_delay_grows_as_the_room_shrinks),
		cmocka_unit_test(each_try_at_ending_a_marking_gets_more_time),
	};

	return run_suite(tests);
}
