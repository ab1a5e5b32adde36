// SPDX-License-Identifier: MIT
/* The bounds of the heap, and its capacity within them. */
#include "support/policy_model.h"

static void the_bounds_follow_the_machine(void **state)
{
	static const struct {
		const char *settings;
		size_t ram, cgroup, address_space;
		size_t min, max, comfortable, region_size;
	} rows[] = {
		{ "collector=g1", 8 * GIB, NONE, NONE, 16 * MIB, 2 * GIB, 2 * GIB, 2 * MIB },
		{ "collector=z", 8 * GIB, NONE, NONE, 16 * MIB, 2 * GIB, 2 * GIB, 8 * MIB },
		{ "collector=z", GIB, NONE, NONE, 16 * MIB, 256 * MIB, 256 * MIB, 2 * MIB },
		{ "collector=cms", 8 * GIB, NONE, GIB, 16 * MIB, 256 * MIB, 256 * MIB, 2 * MIB },
		{ "collector=serial", 8 * GIB, 128 * MIB, NONE, 16 * MIB, 64 * MIB, 64 * MIB, MIB },
		{ "heap-max=1g", 8 * GIB, 128 * MIB, NONE, 16 * MIB, GIB, 80 * MIB, 2 * MIB },
		{ "heap-max=2m", 8 * GIB, NONE, NONE, 2 * MIB, 2 * MIB, 2 * MIB, 64 * KIB },
		{ "narrow=1", 8 * GIB, NONE, NONE, 16 * MIB, 2 * GIB, 2 * GIB, 2 * MIB },
		{ "narrow=1", TIB, NONE, NONE, 16 * MIB, 12 * GIB, 12 * GIB, 2 * MIB },
		{ "heap-min=4g", 8 * GIB, NONE, NONE, 4 * GIB, 4 * GIB, 4 * GIB, 2 * MIB },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		assert_int_equal(init_on(row->settings, row->ram, row->cgroup, row->address_space),
				 0);
		EXPECT(row->settings, model.bounds.min, row->min);
		EXPECT(row->settings, model.bounds.max, row->max);
		EXPECT(row->settings, model.bounds.comfortable, row->comfortable);
		EXPECT(row->settings, model.region_size, row->region_size);
	}
	assert_int_equal(init_on("heap-min=9m,heap-max=8m", GIB, NONE, NONE), -1);
	assert_int_equal(init_on("young-size=8m,heap-max=8m", GIB, NONE, NONE), -1);
	assert_int_equal(init_on("region-size=1m,heap-max=8m", GIB, NONE, NONE), -1);
}

static void later_wishes_only_narrow_the_bounds(void **state)
{
	(void)state;
	start_with("heap-max=256m", 100 * MIB);
	policy_rebound(&model, &now, (struct bounds){ 0, 150 * MIB, .slack_percent = 100 });
	EXPECT("narrower", model.sizes.capacity, 150 * MIB);
	policy_rebound(&model, &now, (struct bounds){ 0, GIB, .slack_percent = 500 });
	EXPECT("wider", model.sizes.capacity, 256 * MIB);
	EXPECT("wider", model.bounds.min, 16 * MIB);
}

static void the_capacity_follows_the_live_data(void **state)
{
	static const struct {
		const char *settings;
		size_t live_mib;
		double weight;
		size_t capacity_mib;
	} rows[] = {
		{ "collector=sticky", 1, 1, 16 },
		{ "collector=sticky", 100, 1, 200 },
		{ "collector=sticky", 100, 0.5, 150 },
		{ "collector=serial", 100, 1, 250 },
		{ "collector=g1", 100, 1, 130 },
		{ "collector=g1,heap-slack=300", 100, 1, 400 },
		{ "collector=g1,heap-slack=10", 800, 1, 900 },
		{ "collector=z", 900, 1, 1024 },
		{ "collector=serial,young-size=400m", 100, 1, 700 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, row->live_mib * MIB);
		now.weight = row->weight;
		policy_after_full(&model, &now, 0, true, 0);
		EXPECT(row->settings, model.sizes.capacity, row->capacity_mib * MIB);
	}
}

static void costly_collections_earn_more_room(void **state)
{
	static const struct {
		const char *settings;
		uint64_t paused_percent;
		size_t capacity_mib;
	} rows[] = {
		{ "collector=parallel", 50, 400 },
		{ "collector=parallel", 10, 250 },
		{ "collector=parallel,adaptive=0", 50, 250 },
		{ "collector=serial", 50, 250 },
		{ "collector=sticky", 50, 200 },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with(row->settings, 100 * MIB);
		for (int i = 0; i < 4; i++) {
			now.now_ns += 100 * NS_PER_MS;
			policy_after_full(&model, &now, 0, false, row->paused_percent * NS_PER_MS);
		}
		EXPECT(row->settings, model.sizes.capacity, row->capacity_mib * MIB);
	}
}

static void what_a_cycle_needed_is_retained_until_data_dies(void **state)
{
	(void)state;
	start_with("collector=z", 100 * MIB);
	set_old(600 * MIB);
	collect_young(0, 1, NS_PER_US);
	end_marking(100 * MIB);
	assert_true(model.sizes.retained >= 600 * MIB);
	assert_false(policy_outlook(&model, &now).holds_idle_memory);
	collect_young(0, 1, NS_PER_US);
	end_marking(50 * MIB);
	assert_int_equal(model.sizes.retained, 0);
	assert_true(policy_outlook(&model, &now).holds_idle_memory);
}

static void dead_old_data_is_looked_for_now_and_then(void **state)
{
	(void)state;
	start_with("collector=sticky", 100 * MIB);
	assert_false(policy_is_overdue(&model, 100 * MIB, now.now_ns + 9 * NS_PER_SECOND));
	assert_true(policy_is_overdue(&model, 100 * MIB, now.now_ns + 11 * NS_PER_SECOND));
	assert_false(policy_is_overdue(&model, 10 * MIB, now.now_ns + 11 * NS_PER_SECOND));

	size_t allocated = 0;

	for (; !policy_outlook(&model, &now).needs_check; collect_young(0, 1, NS_PER_US))
		allocated += model.sizes.eden_size;
	EXPECT("sticky", allocated, 16 * model.sizes.capacity);
}

static void an_overdraft_covers_what_inferred_pointers_keep(void **state)
{
	static const struct {
		const char *name;
		size_t inferred, overdraft;
	} rows[] = {
		{ "too little to count", MIB / 2, 0 },
		{ "some", 20 * MIB, 20 * MIB },
		{ "more than is ever granted", GIB, 448 * MIB },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_with("heap-max=64m", 60 * MIB);
		now.inferred = row->inferred;
		EXPECT(row->name, policy_overdraw(&model, &now, 0), row->overdraft > 0);
		EXPECT(row->name, model.sizes.overdraft, row->overdraft);
		assert_false(policy_overdraw(&model, &now, 0));
		policy_repay(&model, 50 * MIB);
		EXPECT(row->name, model.sizes.overdraft, left_of(row->overdraft, 10 * MIB));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_bounds_follow_the_machine),
		cmocka_unit_test(later_wishes_only_narrow_the_bounds),
		cmocka_unit_test(the_capacity_follows_the_live_data),
		cmocka_unit_test(costly_collections_earn_more_room),
		cmocka_unit_test(what_a_cycle_needed_is_retained_until_data_dies),
		cmocka_unit_test(dead_old_data_is_looked_for_now_and_then),
		cmocka_unit_test(an_overdraft_covers_what_inferred_pointers_keep),
	};

	return run_suite(tests);
}
