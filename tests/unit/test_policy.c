// SPDX-License-Identifier: MIT
/* The decisions of the sizing and pacing model, for made-up measurements. There is no heap. */
#include "support/child.h"

#include "collector/collectors.h"
#include "policy/compaction.h"
#include "policy/overhead.h"
#include "policy/parts.h"

#include <string.h>

#define NONE SIZE_MAX

static struct options settings;
static struct policy model;
static struct measurements now;
static const size_t no_ages[SAMPLED_AGES];

static void expect_near(const char *row, const char *what, double value, double expected)
{
	if (!(value >= expected * 0.99 && value <= expected * 1.01))
		fail_msg("%s: %s is %.0f, not %.0f", row, what, value, expected);
}

#define EXPECT(row, value, expected) expect_near(row, #value, value, expected)

static int init_on(const char *text, size_t ram, size_t cgroup, size_t address_space)
{
	const struct collector *all[] = { sticky_collector(NULL), &serial_collector,
					  &parallel_collector,	  &cms_collector,
					  &g1_collector,	  &z_collector };
	size_t i = 0;

	options_reset(&settings);
	assert_int_equal(options_parse(&settings, text), 0);
	while (strcmp(all[i]->name, settings.collector) != 0)
		i++;
	return policy_init(&model, &all[i]->traits, &settings,
			   &(struct limits){ ram, cgroup, .address_space = address_space });
}

static void set_old(size_t bytes)
{
	now.old_used = now.old_footprint = now.old_regions = now.used_regions = bytes;
	now.available_regions = left_of(model.bounds.max, bytes);
}

/* A heap of up to 1 GiB, in which a full collection has just found so much. */
static void start_with(const char *text, size_t live)
{
	assert_int_equal(init_on(text, 4 * GIB, NONE, NONE), 0);
	now = (struct measurements){ .now_ns = NS_PER_SECOND, .weight = 1 };
	set_old(0);
	policy_start(&model, &now);
	set_old(live);
	policy_after_full(&model, &now, 0, true, 0);
}

/* The program fills eden at a byte in each nanosecond, and what survives is promoted. */
static void collect_young(double survival, double ns_per_copied_byte, uint64_t fixed_ns)
{
	size_t eden = model.sizes.eden_size, copied = (double)eden * survival;
	uint64_t tracing = (double)copied * ns_per_copied_byte;

	now.now_ns += eden + tracing + fixed_ns;
	policy_after_young(&model, &now,
			   &(struct young_sample){ .eden = eden,
						   .from_eden = copied,
						   .promoted = copied,
						   .bytes_by_age = no_ages,
						   .tracing_ns = tracing,
						   .pause_ns = tracing + fixed_ns },
			   0);
}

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

static void end_marking(size_t live)
{
	policy_cycle_begins(&model, &now);
	policy_after_marking(&model, &now, live, live);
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

/* A program at 95% of 64 MiB, whose turns and collections alternate for a minute. */
static const struct history {
	const char *name;
	unsigned int turn_ms, pause_ms, cpu_ms;
	size_t growth, swing; /* of the live data: for each collection, and within 50 of them */
	unsigned int earliest_s, latest_s; /* for the refusal; 0 if there must be none */
} histories[] = {
	{ "a leak", 1, 20, 20, 4 * KIB, 0, 1, 2 },
	{ "a leak with two workers", 1, 20, 40, 4 * KIB, 0, 1, 2 },
	{ "a leak on a tenth of a CPU", 10, 200, 20, 4 * KIB, 0, 10, 20 },
	{ "a slower leak", 1, 20, 20, 256, 0, 5, 15 },
	{ "steady data", 1, 20, 20, .growth = 0 },
	{ "data that swings", 1, 20, 20, .swing = MIB },
	{ "growth in a program that gets on", 20, 20, 20, .growth = KIB },
	{ "the same on a tenth of a CPU", 200, 200, 20, .growth = KIB },
};

static unsigned int second_of_refusal(const struct history *history)
{
	struct overhead overhead = { 0 };
	const size_t limit = 64 * MIB;

	for (uint64_t count = 0, now = 0; now < 60 * NS_PER_SECOND; count++) {
		uint64_t began = now + history->turn_ms * NS_PER_MS;
		size_t live = limit / 100 * 95 + count * history->growth +
			      count % 50 * history->swing / 50;
		bool is_judged = overhead_is_suspected(&overhead);

		now = began + history->pause_ms * NS_PER_MS;
		assert_true(overhead_is_tight(live, limit));
		overhead_add(&overhead, began, now, history->cpu_ms * NS_PER_MS);
		if (is_judged && overhead_judge(&overhead, live, limit)) {
			assert_true(overhead_persists(&overhead, live));
			assert_false(overhead_persists(&overhead, live - 64 * KIB));
			return now / NS_PER_SECOND;
		}
	}
	return 0;
}

static void the_overhead_limit_refuses_only_a_leak_that_thrashes(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(histories); i++) {
		unsigned int second = second_of_refusal(&histories[i]);

		if (second < histories[i].earliest_s || second > histories[i].latest_s)
			fail_msg("%s: refused in second %u", histories[i].name, second);
	}
}

enum young_mode { SINGLE_PAUSE, TRIES_A_PAUSE, OVERLAPS };

static void expect_young_mode(const char *row, enum young_mode expected)
{
	uint64_t ns = model.sizes.young_pause_ns;
	enum young_mode mode = ns == UINT64_MAX ? SINGLE_PAUSE : ns ? TRIES_A_PAUSE : OVERLAPS;

	EXPECT(row, mode, expected);
}

static void start_overlap(const char *text, unsigned int workers, bool can_overlap, size_t old)
{
	start_with(text, 0);
	set_old(old);
	now.workers = workers;
	now.can_overlap = can_overlap;
	now.fault_ns = 1000;
	model.sizes.eden_size = model.sizes.young_room = 16 * MIB;
	overlap_start(&model, &now);
}

/* The program has filled eden at this pace. */
static void end_young(double ns_per_byte, struct young_sample sample)
{
	sample.eden = model.sizes.eden_size;
	sample.work_ns = sample.tracing_ns;
	sample.began_ns = now.now_ns + (uint64_t)(ns_per_byte * (double)sample.eden);
	now.now_ns = sample.began_ns + sample.burden_ns;
	overlap_after_young(&model, &now, &sample, true);
}

static void overlapping_needs_a_barrier_a_worker_and_room(void **state)
{
	static const struct {
		const char *settings;
		unsigned int workers;
		bool can_overlap;
		size_t old;
		enum young_mode mode;
	} rows[] = {
		{ "collector=sticky", 2, true, 0, TRIES_A_PAUSE },
		{ "collector=sticky", 1, true, 0, SINGLE_PAUSE },
		{ "collector=sticky", 2, false, 0, SINGLE_PAUSE },
		{ "collector=sticky", 2, true, GIB - MIB, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=never", 2, true, 0, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=always", 1, true, 0, OVERLAPS },
		{ "collector=sticky,concurrent-young=always", 2, false, 0, SINGLE_PAUSE },
		{ "collector=sticky,concurrent-young=always", 2, true, GIB - MIB, SINGLE_PAUSE },
		{ "collector=serial,concurrent-young=always", 2, true, 0, SINGLE_PAUSE },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_overlap(row->settings, row->workers, row->can_overlap, row->old);
		expect_young_mode(row->settings, row->mode);
		end_young(4, (struct young_sample){ .tracing_ns = 10 * NS_PER_US });
		expect_young_mode(row->settings, row->mode);
	}
}

static void young_collections_overlap_where_that_pays(void **state)
{
	static const struct {
		const char *name;
		double ns_per_byte;
		uint64_t tracing_us;
		size_t hot_pages;
		enum young_mode mode;
	} rows[] = {
		{ "little survives", 4, 50, 0, TRIES_A_PAUSE },
		{ "much survives", 4, 5000, 0, OVERLAPS },
		{ "a few hot pages", 4, 5000, 100, OVERLAPS },
		{ "many hot pages", 4, 5000, 100000, SINGLE_PAUSE },
		{ "one marker cannot keep up", 1, 50000, 0, SINGLE_PAUSE },
		{ "allocation is as fast as scanning", 0.05, 50, 0, SINGLE_PAUSE },
	};

	(void)state;
	for (__auto_type row = &rows[0]; row < rows + ARRAY_SIZE(rows); row++) {
		start_overlap("collector=sticky", 2, true, 0);
		for (int i = 0; i < 20; i++)
			end_young(row->ns_per_byte,
				  (struct young_sample){ .tracing_ns = row->tracing_us * NS_PER_US,
							 .busy_cards = row->hot_pages,
							 .eden_has_cards = true,
							 .repeated_card_bytes =
								 row->hot_pages * OS_PAGE_SIZE });
		expect_young_mode(row->name, row->mode);
	}
}

static void overlapping_rests_after_a_loss(void **state)
{
	const struct young_sample usual = { .tracing_ns = 5 * NS_PER_MS };

	(void)state;
	start_overlap("collector=sticky", 2, true, 0);
	for (int i = 0; i < 20; i++)
		end_young(4, usual);
	end_young(4, (struct young_sample){ .tracing_ns = usual.tracing_ns,
					    .burden_ns = 15 * NS_PER_MS });
	expect_young_mode("one small loss", OVERLAPS);
	end_young(4, (struct young_sample){ .tracing_ns = usual.tracing_ns,
					    .burden_ns = 200 * NS_PER_MS });
	end_young(4, usual);
	expect_young_mode("a large loss", SINGLE_PAUSE);
	for (int i = 0; i < 2000; i++)
		end_young(4, usual);
	expect_young_mode("much later", OVERLAPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_bounds_follow_the_machine),
		cmocka_unit_test(the_capacity_follows_the_live_data),
		cmocka_unit_test(costly_collections_earn_more_room),
		cmocka_unit_test(eden_settles_where_its_costs_say),
		cmocka_unit_test(eden_grows_with_the_time_of_mark_procedures),
		cmocka_unit_test(lasting_edens_become_old_unmarked),
		cmocka_unit_test(whole_pauses_follow_the_size_of_the_heap),
		cmocka_unit_test(a_low_heap_min_lowers_the_least_eden),
		cmocka_unit_test(the_tenuring_threshold_keeps_survivors_in_half_their_space),
		cmocka_unit_test(a_cycle_starts_in_time_to_reach_its_goal),
		cmocka_unit_test(a_cycle_starts_before_medium_holes_are_used_up),
		cmocka_unit_test(what_a_cycle_needed_is_retained_until_data_dies),
		cmocka_unit_test(tenuring_in_place_leaves_holes_half_of_the_slack),
		cmocka_unit_test(copying_is_not_given_up_while_the_usual_share_survives),
		cmocka_unit_test(dead_old_data_is_looked_for_now_and_then),
		cmocka_unit_test(the_delay_grows_as_the_room_shrinks),
		cmocka_unit_test(each_try_at_ending_a_marking_gets_more_time),
		cmocka_unit_test(overlapping_needs_a_barrier_a_worker_and_room),
		cmocka_unit_test(young_collections_overlap_where_that_pays),
		cmocka_unit_test(overlapping_rests_after_a_loss),
		cmocka_unit_test(a_mixed_collection_takes_what_fits),
		cmocka_unit_test(a_relocation_step_fits_its_pause),
		cmocka_unit_test(relocation_leaves_the_holes_that_promotion_will_fill),
		cmocka_unit_test(relocation_gives_up_regions_in_a_full_heap),
		cmocka_unit_test(an_overdraft_covers_what_inferred_pointers_keep),
		cmocka_unit_test(later_wishes_only_narrow_the_bounds),
		cmocka_unit_test(the_overhead_limit_refuses_only_a_leak_that_thrashes),
	};

	return run_suite(tests);
}
