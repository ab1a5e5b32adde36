// SPDX-License-Identifier: MIT
#include "cycle/sizing.h"
#include "base/options.h"
#include "cycle/forecast.h"
#include "heap/regions.h"
#include "space/old.h"
#include "space/survey.h"
#include "space/young.h"
#include "thread/workers.h"

#define MIN_YOUNG_SIZE (128 * KIB)
/* Memory is dear at its first touch, so eden grows only when that proves to pay. */
#define FIRST_EDEN_SIZE (8 * MIB)
#define FEW_PREFAULTED (8 * MIB)

enum {
	DEFAULT_SURVIVOR_RATIO = 8,
	/* In heaps' worth of allocation without a measurement: see sizing_may_be_too_large. */
	MIN_PATIENCE = 16,
	MAX_PATIENCE = 128,
};

struct sizing sizing;

static size_t planned_capacity; /* for the live data, when that was last measured */
static size_t old_limit; /* for sizing_old_has_room */

static struct {
	struct forecast promoted; /* by each young collection */
	size_t allocated; /* since the live data was last measured */
	double weight; /* of a live byte, for the slack */
	size_t patience;
	size_t traced; /* by the last marking or full collection */
} history;

size_t sizing_old_footprint(void)
{
	return left_of(regions_bytes_of(OLD_KINDS), old_promotion_holes());
}

/* A concurrent collector's heap grows on demand, up to this, while a cycle catches up. */
static size_t hard_limit(void)
{
	return max_size(planned_capacity, sizing.comfortable);
}

/* A larger old generation leaves young collections no room to work. */
static size_t full_at(void)
{
	return hard_limit() / 16 * 15;
}

/* Data without pointers is cheap to trace, and so counts half. */
static void weigh_old_generation(void)
{
	size_t regions = 0, halves = 0;

	for_each_region(region, OLD_KINDS) {
		regions++;
		halves += region_is_tracked(region) ? 2 : 1;
	}
	history.weight = regions ? (double)halves / (double)(2 * regions) : 1;
}

static size_t slack_for(size_t live)
{
	size_t percent = options.heap_slack ? options.heap_slack : sizing.policy->slack_percent;

	return (double)live * history.weight * (double)percent / 100;
}

/* What the young generation and the promotion from it can use, of `most`. */
static size_t young_needs(size_t most)
{
	return sizing.policy->eden_limit && !options.young_size ?
		       min_size(2 * sizing.policy->eden_limit() + planned_capacity / 16, most) :
		       most;
}

/* Estimates of the live data waver, and memory that goes back is dear to touch again. */
static void keep_regions(void)
{
	static size_t kept;

	if (sizing.capacity > kept || sizing.capacity < kept / 4 * 3 || kept > sizing.comfortable)
		kept = sizing.capacity;
	regions_set_capacity(kept, sizing.young_size, sizing.comfortable);
}

static void size_young_generation(size_t wanted)
{
	size_t old = sizing_old_footprint() + wanted;

	if (sizing.policy->is_concurrent)
		sizing.capacity = clamp_size(
			old + max_size(young_needs(slack_for(old) / 3), options.young_size / 8 * 9),
			planned_capacity, hard_limit());

	/* In a tight heap the young generation gives way, so that promotion still has room. */
	size_t unused = left_of(sizing.capacity, old);
	size_t size = min_size(sizing.capacity / (options.young_ratio + 1), unused / 5 * 3);

	/* Objects that start old get as much, before a concurrent collector looks again. */
	old_limit = old + size;
	if (options.young_size)
		size = min_size(options.young_size, unused / 10 * 9);
	else if (sizing.policy->eden_limit)
		size = min_size(size, (double)sizing.policy->eden_limit() /
					      (1 - 2 * sizing.survivor_share));
	sizing.young_size = max_size(size, MIN_YOUNG_SIZE);
	keep_regions();
	if (!sizing.policy->is_concurrent)
		old_limit = left_of(sizing.capacity, sizing.young_size);
}

static void divide_young_generation(void)
{
	young.survivor_size = options.moving ? sizing.young_size * sizing.survivor_share : 0;
	young.survivor_limit = young.survivor_size;
	if (options.moving && sizing.has_elastic_survivors)
		young.survivor_limit = sizing.young_size / 2;

	size_t survivors =
		clamp_size(young.survivor_used, young.survivor_size, young.survivor_limit);

	young.eden_size =
		min_size(sizing.young_size - young.survivor_size - survivors, sizing.eden_wanted);
}

/* `needed` is `live` with the holes that are of no use, or with what may have died. */
static size_t room_beside(size_t live, size_t needed)
{
	weigh_old_generation();
	return max_size(slack_for(live), left_of(sizing.min, needed)) * sizing.growth;
}

static void size_heap(size_t live, size_t needed, size_t room, size_t limit)
{
	size_t before = planned_capacity, least = max_size(needed + needed / 8, sizing.min);
	bool was_a_check = sizing_may_be_too_large();

	if (options.young_size)
		room = max_size(room, options.young_size + max_size(live, options.young_size / 2));
	sizing.capacity = clamp_size(min_size(needed + room, sizing.comfortable), least, limit);
	planned_capacity = sizing.capacity;
	sizing.old_goal = sizing.capacity - young_needs(left_of(sizing.capacity, needed) / 2);

	size_t room_end = min_size(sizing.capacity, full_at());

	WRITE_ONCE(sizing.soft_stretch, left_of(room_end, needed) / 3);
	WRITE_ONCE(sizing.soft_limit, room_end - sizing.soft_stretch);

	history.allocated = 0;
	if (sizing.capacity < before / 4 * 3 || sizing.capacity > before / 3 * 4)
		history.patience = MIN_PATIENCE;
	else if (was_a_check)
		history.patience = min_size(2 * history.patience, MAX_PATIENCE);
}

void sizing_after_full(size_t wanted)
{
	size_t live = old_used() + young.resident_bytes + wanted;
	size_t needed = sizing_old_footprint() + young.resident_bytes + wanted;

	/* Or a forecast that never fits would never be corrected by a young collection. */
	history.promoted.mean /= 2;
	history.promoted.deviation /= 2;
	history.traced = old_used();
	size_heap(live, needed, room_beside(live, needed), sizing.max);
	survey_releases_gaps(false);
	size_young_generation(wanted);
	divide_young_generation();
}

/* The young generation keeps its size until the sweep has shown what is free. */
void sizing_after_marking(size_t traced, size_t old_live)
{
	/* Dead objects that became old meanwhile can hold much, but seldom twice in a row. */
	size_t live = min_size(traced, history.traced) + young.resident_bytes;
	size_t needed = old_live + young.resident_bytes, room = room_beside(live, needed);

	history.traced = traced;
	/* `old_live` includes what died meanwhile, so only a full collection raises the limit. */
	size_heap(live, needed, max_size(left_of(live + room, needed), room / 2), hard_limit());
	survey_releases_gaps(sizing_holds_idle_memory());
	keep_regions();
}

/*
 * Each of promotion's two pools may begin a region, twice. A small heap would show those. Touching
 * much in vain is dear, so only what the last collection promoted counts in full.
 */
static void expect_growth(size_t promoted)
{
	size_t expected = min_size(sizing_expected_promotion(), max_size(promoted, FEW_PREFAULTED));

	if (workers_count() > 1 &&
	    max_size(heap.used_regions, options.heap_min >> heap.region_shift) >= MIN_REGIONS)
		regions_expect_growth((expected >> heap.region_shift) + 4,
				      (young.eden_size >> heap.region_shift) + 2);
}

void sizing_start(void)
{
	size_t ratio = options.survivor_ratio ? options.survivor_ratio : DEFAULT_SURVIVOR_RATIO;
	bool adapts = sizing.policy->adapts && options.adaptive;

	sizing.growth = 1;
	sizing.eden_wanted = adapts && !options.young_size ? FIRST_EDEN_SIZE : SIZE_MAX;
	sizing.has_elastic_survivors = adapts && !options.survivor_ratio && !sizing.policy->stalls;
	sizing.survivor_share = 1.0 / (double)(ratio + 2);
	sizing.tenuring_threshold = sizing.max_tenuring_threshold = options.tenuring_threshold;
	history.patience = MIN_PATIENCE;
	sizing_after_full(0);
	if (sizing.policy->stalls)
		expect_growth(0);
}

/* As in HotSpot: the first age at which the survivors fill half of their space. */
static void choose_tenuring_threshold(const struct evacuation *evacuation)
{
	size_t desired = young.survivor_size / 2, total = 0;
	unsigned int age = 1;

	while (age < AGE_COUNT && (total += evacuation->bytes_by_age[age]) <= desired)
		age++;
	sizing.tenuring_threshold = min_size(age, sizing.max_tenuring_threshold);
	event_ages(sizing.tenuring_threshold, options.tenuring_threshold, desired,
		   evacuation->bytes_by_age);
}

void sizing_after_young(const struct evacuation *evacuation, size_t wanted)
{
	forecast_add(&history.promoted,
		     (double)left_of(evacuation->promoted, evacuation->copied_from[REGION_OLD]));
	history.allocated += evacuation->eden_bytes;
	if (sizing.policy->is_concurrent)
		size_young_generation(wanted);
	divide_young_generation();
	choose_tenuring_threshold(evacuation);
	if (evacuation->promoted)
		expect_growth(evacuation->promoted);
}

size_t sizing_expected_promotion(void)
{
	return min_size(forecast_high(&history.promoted), sizing.young_size);
}

uint64_t sizing_soft_lifetime_ms(void)
{
	return left_of(sizing.comfortable, old_used()) / KIB * options.soft_ms_per_mib / KIB;
}

bool sizing_holds_idle_memory(void)
{
	return regions_bytes_of(USED_KINDS) > 2 * sizing.capacity;
}

bool sizing_is_crowded_by_holes(void)
{
	size_t footprint = sizing_old_footprint();

	return left_of(footprint, old_used()) >
	       2 * left_of(sizing.comfortable, footprint) + sizing.comfortable / 16;
}

size_t sizing_headroom(void)
{
	return left_of(full_at(), sizing_old_footprint());
}

size_t sizing_last_stretch(void)
{
	return sizing.policy->stalls ? hard_limit() / 8 : 0;
}

size_t sizing_free_bytes(void)
{
	return min_size(regions_available() << heap.region_shift,
			left_of(hard_limit(), regions_bytes_of(USED_KINDS)));
}

size_t sizing_room_for_copies(void)
{
	size_t planned = left_of(sizing.capacity, regions_bytes_of(USED_KINDS)) +
			 max_size(sizing.capacity / 32, 2 * heap.region_size);

	return min_size(planned, left_of(regions_available() << heap.region_shift,
					 sizing_expected_promotion()));
}

bool sizing_has_reserve(size_t bytes)
{
	/* Holes may be too small for what is promoted, and a cgroup counts them all the same. */
	return bytes < sizing_headroom() && regions_bytes_of(OLD_KINDS) <= hard_limit() / 8 * 9;
}

bool sizing_old_has_room(size_t bytes)
{
	return sizing_old_footprint() + bytes <= old_limit;
}

bool sizing_promotion_fits(void)
{
	size_t expected =
		min_size(sizing_expected_promotion(), young.eden_used + young.survivor_used);
	size_t obtainable = (regions_available() << heap.region_shift) + old_promotion_holes();

	return sizing_old_has_room(expected) && expected <= obtainable;
}

/* Old data that has died fills no space, so nothing else would ever shrink the heap. */
bool sizing_may_be_too_large(void)
{
	return sizing.capacity > sizing.min && old_used() > sizing.min / 2 &&
	       history.allocated / history.patience > sizing.capacity;
}
