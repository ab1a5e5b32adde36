// SPDX-License-Identifier: MIT
#include "policy/sizing.h"
#include "base/options.h"
#include "heap/regions.h"
#include "policy/forecast.h"
#include "space/space.h"
#include "space/young/young.h"
#include "trace/reachability.h"

#define MIN_YOUNG_SIZE (128 * KIB)
/* Memory is dear at its first touch, so eden grows only when that proves to pay. */
#define FIRST_EDEN_SIZE (8 * MIB)
#define FEW_PREFAULTED (8 * MIB)

enum {
	DEFAULT_SURVIVOR_RATIO = 8,
	/* In heaps' worth of allocation without a measurement: see sizing_may_be_too_large. */
	MIN_PATIENCE = 16,
	MAX_PATIENCE = 128,
	MOST_OVERDRAFT = 7, /* times heap-max: a size may pin a buffer for each of its multiples */
	OVERDRAFT_SHARE = 64, /* no heap is sure to give the last part in so many of heap-max */
};

struct sizing sizing;

static size_t planned_capacity; /* for the live data, when that was last measured */
static size_t kept;
static size_t old_limit; /* for sizing_old_has_room */

static struct {
	struct forecast promoted; /* by each young collection */
	size_t allocated; /* since the live data was last measured */
	double weight; /* of a live byte, for the slack */
	size_t patience;
	size_t traced; /* by the last marking or full collection */
	size_t old_at_marking; /* as the last cycle began */
	size_t old_at_overdraft; /* when that was last set */
	bool is_growing; /* that cycle found next to no garbage */
} history;

static bool grows_on_demand(void)
{
	return sizing.policy->is_concurrent || sizing.policy->promotes_all;
}

static size_t old_bytes(void)
{
	return sizing.policy->space->old_used();
}

size_t sizing_old_footprint(void)
{
	return sizing.policy->space->old_footprint();
}

static size_t comfortable(void)
{
	return sizing.comfortable + READ_ONCE(sizing.overdraft);
}

/* A concurrent collector's heap grows on demand, up to this, while a cycle catches up. */
static size_t hard_limit(void)
{
	return max_size(planned_capacity, comfortable());
}

/* A larger old generation leaves young collections no room to work. */
static size_t full_at(void)
{
	return hard_limit() / 16 * 15;
}

static size_t slack_for(size_t live)
{
	size_t percent = options.heap_slack ? options.heap_slack : sizing.slack_percent;

	return (double)live * history.weight * (double)percent / 100;
}

/* What the young generation and the promotion from it can use, of `most`. */
static size_t young_needs(size_t most)
{
	return sizing.policy->eden_limit && !options.young_size ?
		       min_size(2 * sizing.policy->eden_limit() + planned_capacity / 16, most) :
		       most;
}

static void pass_on_budget(void)
{
	sizing.policy->space->set_budget(&(struct space_budget){
		.capacity = sizing.capacity,
		.young_size = sizing.young_size,
		.old_limit = old_limit,
		.kept = kept,
		.comfortable = sizing.comfortable,
		.overdraft = sizing.overdraft,
	});
}

/* Estimates of the live data waver, and memory that goes back is dear to touch again. */
static void keep_memory(void)
{
	if (sizing.capacity > kept || sizing.capacity < kept / 4 * 3 || kept > sizing.comfortable)
		kept = sizing.capacity;
	pass_on_budget();
}

static void size_young_generation(size_t wanted)
{
	size_t old = sizing_old_footprint() + wanted;
	size_t least =
		sizing.policy->eden_floor && !options.young_size ?
			min_size(sizing.policy->eden_floor(), left_of(hard_limit(), old) / 3) :
			0;

	/* Where all survivors become old, an eden that followed them would feed its own growth. */
	size_t basis = sizing.policy->promotes_all ? min_size(old, 2 * history.traced) : old;

	if (grows_on_demand())
		sizing.capacity =
			clamp_size(old + max_size(young_needs(slack_for(basis) / 3),
						  max_size(options.young_size / 8 * 9, least)),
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
	sizing.young_size = max_size(size, max_size(least, MIN_YOUNG_SIZE));
	if (!grows_on_demand())
		old_limit = left_of(sizing.capacity, sizing.young_size);
	keep_memory();
}

static void divide_young_generation(void)
{
	young.survivor_size = sizing.young_size * sizing.survivor_share;
	young.survivor_limit = young.survivor_size;
	if (sizing.has_elastic_survivors)
		young.survivor_limit = sizing.young_size / 2;

	size_t survivors =
		clamp_size(young.survivor_used, young.survivor_size, young.survivor_limit);

	young.eden_size =
		min_size(sizing.young_size - young.survivor_size - survivors, sizing.eden_wanted);
}

/* `needed` is `live` with the holes that are of no use, or with what may have died. */
static size_t room_beside(size_t live, size_t needed)
{
	history.weight = sizing.policy->space->weigh();
	return max_size(slack_for(live), left_of(sizing.min, needed)) * sizing.growth;
}

static void size_heap(size_t live, size_t needed, size_t room, size_t limit)
{
	size_t before = planned_capacity, least = max_size(needed + needed / 8, sizing.min);
	bool was_a_check = sizing_may_be_too_large();

	if (options.young_size)
		room = max_size(room, options.young_size + max_size(live, options.young_size / 2));
	sizing.capacity = clamp_size(min_size(needed + room, comfortable()), least, limit);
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

static void set_overdraft(size_t bytes)
{
	WRITE_ONCE(sizing.overdraft, bytes);
	pass_on_budget();
	history.old_at_overdraft = old_bytes();
}

static size_t due_overdraft(void)
{
	if (inferred_bytes < sizing.max / OVERDRAFT_SHARE)
		return 0;
	return min_size(inferred_bytes,
			min_size(left_of(sizing.ceiling, sizing.max), MOST_OVERDRAFT * sizing.max));
}

void sizing_after_full(size_t wanted)
{
	size_t live = old_bytes() + young.resident_bytes + wanted;
	size_t needed = sizing_old_footprint() + young.resident_bytes + wanted;

	/* Or a forecast that never fits would never be corrected by a young collection. */
	history.promoted.mean /= 2;
	history.promoted.deviation /= 2;
	history.traced = old_bytes();
	history.is_growing = false;
	set_overdraft(min_size(sizing.overdraft, due_overdraft()));
	size_heap(live, needed, room_beside(live, needed), sizing_limit());
	size_young_generation(wanted);
	divide_young_generation();
}

bool sizing_overdraw(size_t wanted)
{
	if (due_overdraft() <= sizing.overdraft)
		return false;
	event_note("gc,heap", "Passing heap-max for objects that only inferred pointers keep");
	set_overdraft(due_overdraft());
	sizing_after_full(wanted);
	return true;
}

/* Only a full collection says which objects it has freed, so others are taken to free those. */
void sizing_repay(void)
{
	if (sizing.overdraft)
		set_overdraft(
			left_of(sizing.overdraft, left_of(history.old_at_overdraft, old_bytes())));
}

void sizing_before_marking(void)
{
	history.old_at_marking = old_bytes();
}

/* The young generation keeps its size until the sweep has shown what is free. */
void sizing_after_marking(size_t traced, size_t old_live)
{
	history.is_growing = sizing.policy->promotes_all && traced > history.old_at_marking / 8 * 7;

	/* Dead objects that became old meanwhile can hold much, but seldom twice in a row. */
	size_t live = (history.is_growing ? traced : min_size(traced, history.traced)) +
		      young.resident_bytes;
	size_t needed = old_live + young.resident_bytes, room = room_beside(live, needed);

	history.traced = traced;
	/* `old_live` includes what died meanwhile, so only a full collection raises the limit. */
	size_heap(live, needed, max_size(left_of(live + room, needed), room / 2), hard_limit());
	keep_memory();
}

/* Touching much in vain is dear, so only what the last collection promoted counts in full. */
static void expect_growth(size_t promoted)
{
	sizing.policy->space->expect_growth(
		min_size(sizing_expected_promotion(), max_size(promoted, FEW_PREFAULTED)));
}

void sizing_start(void)
{
	size_t ratio = options.survivor_ratio ? options.survivor_ratio : DEFAULT_SURVIVOR_RATIO;
	bool adapts = sizing.policy->adapts && options.adaptive;

	sizing.growth = 1;
	sizing.eden_wanted = adapts && !options.young_size ? FIRST_EDEN_SIZE : SIZE_MAX;
	sizing.has_elastic_survivors = adapts && !options.survivor_ratio &&
				       !sizing.policy->stalls && !sizing.policy->promotes_all;
	sizing.survivor_share = sizing.policy->promotes_all ? 0 : 1.0 / (double)(ratio + 2);
	sizing.tenuring_threshold = sizing.max_tenuring_threshold = options.tenuring_threshold;
	history.patience = MIN_PATIENCE;
	sizing.chosen = (typeof(sizing.chosen)){ sizing.min, sizing.max, sizing.comfortable };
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
	if (grows_on_demand())
		size_young_generation(wanted);
	divide_young_generation();
	if (!sizing.policy->promotes_all)
		choose_tenuring_threshold(evacuation);
	if (evacuation->promoted)
		expect_growth(evacuation->promoted);
}

size_t sizing_traced(void)
{
	return READ_ONCE(history.traced);
}

size_t sizing_expected_promotion(void)
{
	return min_size(forecast_high(&history.promoted), sizing.young_size);
}

uint64_t sizing_soft_lifetime_ms(void)
{
	return left_of(sizing.comfortable, old_bytes()) / KIB * options.soft_ms_per_mib / KIB;
}

bool sizing_holds_idle_memory(void)
{
	return regions_bytes_of(USED_KINDS) > 2 * sizing.capacity;
}

bool sizing_is_crowded_by_holes(void)
{
	size_t footprint = sizing_old_footprint();

	return left_of(footprint, old_bytes()) >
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

bool sizing_is_past_plan(void)
{
	return sizing_old_footprint() >
	       min_size(history.is_growing ? SIZE_MAX : sizing.old_goal, full_at());
}

bool sizing_old_has_room(size_t bytes)
{
	return sizing_old_footprint() + bytes <= old_limit;
}

bool sizing_promotion_fits(size_t obtainable)
{
	size_t expected =
		min_size(sizing_expected_promotion(), young.eden_used + young.survivor_used);

	return sizing_old_has_room(expected) && expected <= obtainable;
}

/*
 * Old data that has died fills no space, so nothing else would ever shrink the heap. Where all
 * survivors become old, a heap of any size has such objects whose finalizers must run some day.
 */
bool sizing_may_be_too_large(void)
{
	return (sizing.policy->promotes_all ||
		(sizing.capacity > sizing.min && old_bytes() > sizing.min / 2)) &&
	       history.allocated / history.patience > sizing.capacity;
}

void sizing_change(size_t min, size_t max, size_t slack_percent)
{
	min = min_size(max_size(min, sizing.chosen.min), max = min_size(max, sizing.chosen.max));
	if (min == sizing.min && max == sizing.max && slack_percent == sizing.slack_percent)
		return;
	sizing.min = min;
	sizing.max = max;
	sizing.comfortable = clamp_size(sizing.chosen.comfortable, min, max);
	sizing.slack_percent = slack_percent;

	size_t live = min_size(history.traced, old_bytes()), needed = sizing_old_footprint();

	size_heap(live, needed, room_beside(live, needed), sizing_limit());
	size_young_generation(0);
	divide_young_generation();
}
