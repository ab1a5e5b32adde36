// SPDX-License-Identifier: MIT
/* The range within which the cost of pauses keeps eden. */
#include "policy/parts.h"

/* Small enough to be multiplied. */
#define UNBOUNDED (SIZE_MAX / 8)

/* The fixed cost of pauses that the floor allows for each byte of eden, and its largest value. */
#define FLOOR_NS_PER_BYTE (1.0 / 16)
#define MOST_EDEN_FLOOR (48 * MIB)

/* If more of eden than this survives, copying it is not worth the time. */
#define LASTING_SHARE 0.6
/*
 * Pauses that follow each other closely delay a request as one long pause would. So when stopping
 * and harvesting alone take more than this share of the time, pauses get longer and fewer.
 */
#define MOST_FIXED_SHARE 0.15

enum {
	MOST_STRETCH = 4,
	/* A program may change its ways at any moment, and even an eden that survives must do. */
	MOST_BYTES_PER_NS = 6,
	/* Only copying shows whether objects still last, so one pause copies after so many. */
	MOST_IN_PLACE = 8,
};

/* The smallest eden at which the fixed cost of a pause is only so much for each byte. */
static size_t to_amortize(const struct policy *policy, double ns_per_byte)
{
	return policy->costs.least_fixed_ns / ns_per_byte;
}

/* Only copying fills holes, and keeps objects without pointers off the tracked pages. */
static bool should_tenure_in_place(const struct policy *policy, const struct measurements *now,
				   size_t free)
{
	return adapts(policy) && policy->eden.in_place_in_a_row < MOST_IN_PLACE &&
	       policy->costs.eden_survival.mean > LASTING_SHARE &&
	       policy->costs.pointer_free_share.mean < 0.25 &&
	       now->listed_holes < 2 * policy->region_size + now->old_footprint / 16 &&
	       free > 4 * policy->region_size + policy_last_stretch(policy) / 2;
}

bool policy_tenures_in_place(struct policy *policy, bool may)
{
	bool does = may && policy->eden.tenures_in_place;

	policy->eden.in_place_in_a_row = does ? policy->eden.in_place_in_a_row + 1 : 0;
	return does;
}

/* Decides how the next young pause will work, and returns the eden that suits it. */
static size_t for_latency(struct policy *policy, const struct measurements *now, size_t fitting)
{
	const struct costs *costs = &policy->costs;
	struct outlook outlook = policy_outlook(policy, now);
	size_t most = policy->pause_target * MOST_BYTES_PER_NS, region = policy->region_size;

	policy->eden.tenures_in_place = should_tenure_in_place(policy, now, outlook.free);
	/* Just under whole regions, since the last buffer may overshoot. */
	if (policy->eden.tenures_in_place)
		return max_size(align_down(most, region), region) / 64 * 63;

	size_t amortized =
		to_amortize(policy, MOST_FIXED_SHARE * (costs->ns_per_eden_byte.mean + 0.01));
	size_t stretched =
		costs_eden_within(costs, now->survivor_used, MOST_STRETCH * policy->pause_budget);

	return clamp_size(outlook.prefers_scans ? most : amortized, fitting,
			  min_size(stretched, most));
}

/* Stopping threads and scanning roots cost as much for a small eden, however small the heap. */
static size_t floor_within(const struct policy *policy, size_t fitting)
{
	size_t amortized = adapts(policy) ? to_amortize(policy, FLOOR_NS_PER_BYTE) : 0;
	/* A program that sets a low heap-min wants its heap to shrink that far. */
	size_t least = min_size(FIRST_EDEN_SIZE, policy->settings->heap_min / 2 ?: SIZE_MAX);

	return clamp_size(amortized, min_size(least, fitting), MOST_EDEN_FLOOR);
}

void eden_choose_range(struct policy *policy, const struct measurements *now)
{
	policy->eden.most = UNBOUNDED;
	if (policy->traits.eden_rule == EDEN_UNBOUNDED || policy->settings->young_size)
		return;

	/* While there are candidates, most of a pause is theirs. */
	size_t fitting = costs_eden_within(&policy->costs, now->survivor_used,
					   policy->pause_budget / (now->has_candidates ? 3 : 1));

	policy->eden.least = policy->traits.has_eden_floor ? floor_within(policy, fitting) : 0;
	policy->eden.most = policy->traits.eden_rule == EDEN_FOR_LATENCY ?
				    for_latency(policy, now, fitting) :
				    fitting;
}
