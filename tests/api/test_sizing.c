// SPDX-License-Identifier: MIT
/* How much room the heap plans beside the live data, and what keeps a program within it. */
#include "support/cycles.h"
#include "support/population.h"

#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "policy/overhead.h"
#include "space/old/old.h"

#include <string.h>

static size_t slowdowns;

void __real_event_stall_begin(void);

void __wrap_event_stall_begin(void)
{
	slowdowns++;
	__real_event_stall_begin();
}

static void make_one_object(void)
{
	size_t before = process_bytes("RssAnon");

	CHECK(pgc_init(NULL) == 0 && pgc_new_bytes(16));
	CHECK_AT_MOST(process_bytes("RssAnon"), before + MIB);
}

static void the_first_object_costs_no_huge_page(void **state)
{
	(void)state;
	expect_success_with_each_in_environment(make_one_object);
}

static const struct plan {
	const char *options;
	void *(*make)(size_t);
	size_t unit, percent;
} plans[] = {
	{ "collector=g1", pgc_new_pointers, sizeof(void *), 30 },
	{ "collector=cms", pgc_new_bytes, 1, 15 },
	{ "collector=parallel", pgc_new_pointers, sizeof(void *), 150 },
	{ "collector=g1,heap-slack=300", pgc_new_pointers, sizeof(void *), 300 },
}, *plan;

static void measure_the_room(void)
{
	const size_t live = 32 * MIB, expected = live + live / 100 * plan->percent;
	void *object = plan->make((live - KIB) / plan->unit);

	collect_all();
	CHECK_BETWEEN(heap_stats().heap_capacity, expected - MIB, expected + 3 * MIB);
	PGC_KEEP_ALIVE(object);
}

static void the_room_follows_heap_slack(void **state)
{
	(void)state;
	skip_in_guest();
	for (plan = plans; plan < plans + ARRAY_SIZE(plans); plan++)
		expect_success(plan->options, measure_the_room);
}

/* Fixed objects start old, so the delays depend on no forecast of promotion. */
static void outrun_a_held_cycle(void)
{
	struct item *list = new_list(8 * MIB / item_cell());

	collect_all();
	run_cycle_to(STEP_MARK);
	slowdowns = 0;
	while (sizing_old_footprint() + heap.region_size < policy.sizes.soft_limit)
		CHECK(pgc_new_fixed_bytes(KIB));
	CHECK_EQUAL(slowdowns, 0);
	while (sizing_old_footprint() < policy.sizes.soft_limit + 2 * policy.sizes.soft_stretch)
		CHECK(pgc_new_fixed_bytes(KIB));
	CHECK_AT_LEAST(slowdowns, 2);

	/* The last pause waits for this thread, so sleeping then would help nobody. */
	run_cycle_to(STEP_REMARK);
	slowdowns = 0;
	CHECK(pgc_new_fixed_bytes(4 * MIB));
	CHECK_EQUAL(slowdowns, 0);
	check_list(list, 8 * MIB / item_cell());
}

static void a_thread_past_the_plan_is_slowed_but_not_stopped(void **state)
{
	(void)state;
	skip_in_guest();
	run_with_cycles("g1", "heap-max=64m,region-size=64k,pause-target=60s", outrun_a_held_cycle);
	run_with_cycles("cms", "heap-max=64m,region-size=64k", outrun_a_held_cycle);
}

static void mark_near_the_limit(void)
{
	struct item *list = new_list(8 * MIB / item_cell());

	policy.bounds.comfortable = 24 * MIB;
	collect_all();
	run_cycle_to(STEP_REMARK);
	while (sizing_old_footprint() < 22 * MIB)
		CHECK(pgc_new_fixed_bytes(KIB));
	run_cycle_to(STEP_SWEEP);
	CHECK_EQUAL(heap_stats().full_collections, 1);
	CHECK_EQUAL(policy.sizes.capacity, policy.bounds.comfortable);
	CHECK_AT_MOST(policy.sizes.soft_limit + policy.sizes.soft_stretch,
		      policy.sizes.capacity / 16 * 15);
	check_list(list, 8 * MIB / item_cell());
}

static void under_a_cgroup_threads_are_slowed_before_the_heap_is_full(void **state)
{
	(void)state;
	skip_in_guest();
	run_with_cycles("g1", "heap-max=64m,region-size=64k", mark_near_the_limit);
}

static void survive_once(void)
{
	size_t length = 2 * heap_stats().survivor[0].capacity / item_cell();
	struct item *list = new_list(length);

	collect_young();
	CHECK_EQUAL(heap_stats().young_collections, 1);
	CHECK_EQUAL(heap_stats().old.used, 0);
	CHECK_AT_LEAST(survivor_bytes(), length / 8 * 7 * item_cell());
	check_list(list, length);
}

static void survivors_outgrow_their_space_before_they_are_promoted(void **state)
{
	(void)state;
	expect_success("collector=parallel,young-size=4m", survive_once);
	expect_success("collector=g1,young-size=4m", survive_once);
}

static bool is_thrashing;

bool __real_overhead_is_suspected(const struct overhead *overhead);
bool __real_overhead_judge(struct overhead *overhead, size_t live, size_t limit);

bool __wrap_overhead_is_suspected(const struct overhead *overhead)
{
	return is_thrashing || __real_overhead_is_suspected(overhead);
}

/* That one period is the last of a leak. */
bool __wrap_overhead_judge(struct overhead *overhead, size_t live, size_t limit)
{
	bool refuses = __real_overhead_judge(overhead, live, limit) || is_thrashing;

	is_thrashing = false;
	return refuses;
}

static void refuse_among_slivers(void)
{
	enum { COUNT = 300000, SIZE = 40 };
	void **table = pgc_new_pointers(COUNT);

	for (size_t i = 0; i < COUNT; i++)
		CHECK((table[i] = pgc_new_bytes(SIZE)));
	pgc_collect();
	/* Too few for an ordinary compaction to close their gaps. A thorough one does. */
	for (size_t i = 0; i < COUNT; i += 100)
		table[i] = NULL;
	CHECK(overhead_is_tight(collector->space->old_used(), policy.bounds.max));

	is_thrashing = true;
	while (is_thrashing) {
		bool is_refused = !pgc_new_bytes(SIZE);

		CHECK_EQUAL(is_refused, !is_thrashing);
	}
	CHECK(strstr(pgc_error(), "keeps growing"));
	PGC_KEEP_ALIVE(table);
}

static void closing_gaps_does_not_lift_the_overhead_limit(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=serial,heap-max=18m", refuse_among_slivers);
	expect_success("collector=parallel,heap-max=18m", refuse_among_slivers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_object_costs_no_huge_page),
		cmocka_unit_test(the_room_follows_heap_slack),
		cmocka_unit_test(a_thread_past_the_plan_is_slowed_but_not_stopped),
		cmocka_unit_test(under_a_cgroup_threads_are_slowed_before_the_heap_is_full),
		cmocka_unit_test(survivors_outgrow_their_space_before_they_are_promoted),
		cmocka_unit_test(closing_gaps_does_not_lift_the_overhead_limit),
	};

	return run_suite(tests);
}
