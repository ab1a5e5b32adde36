// SPDX-License-Identifier: MIT
/* The range within which the cost of pauses keeps eden. */
#include "policy/parts.h"

/* Small enough to be multiplied. */
#define UNBOUNDED (SIZE_MAX / 8)

/* The fixed cost of pauses that the floor allows for each byte of eden, and its largest value. */
#define FLOOR_NS_PER_BYTE (1.0 / 32)
#define MOST_EDEN_FLOOR (48 * MIB)

/* The same for mark procedures, whose cost follows the heap and so needs no fixed limit. */
#define EDEN_PER_PROCEDURES_NS 8

/* If more of eden than this survives, copying it is not worth the time. */
#define LASTING_SHARE 0.6
/* Nor if it takes more of the time than this, whatever survives. */
#define MOST_TRACING_SHARE 0.35
/*
 * Pauses that follow each other closely delay a request as one long pause would. So stopping and
 * harvesting get what tracing leaves of the first share of the time, within the other two. Beyond
 * that, pauses get longer and fewer.
 */
#define BEARABLE_SHARE 0.15
#define LEAST_FIXED_SHARE 0.015
#define MOST_FIXED_SHARE 0.1
/* Of pause-target. The second is for pauses that scan all pages, to spare the program faults. */
#define MOST_STRETCH 0.9
#define MOST_STRETCH_FOR_SCANS 1.6

/*
 * Where the interface keeps young collections to single pauses, they plan for a small part of the
 * time that marking the whole heap takes, unless pause-target is set.
 */
#define WHOLE_PAUSE_NS_PER_BYTE 0.02
#define LEAST_WHOLE_PAUSE_NS (1.2 * NS_PER_MS)

enum {
	/* A floor gains little once tracing takes so many times as long as the rest of a pause. */
	MOST_TRACING_PER_FIXED = 3,
	/* The first pauses read roots that later ones have cached. */
	SETTLING_PAUSES = 4,
	/* A program may change its ways at any moment, and even an eden that survives must do. */
	MOST_BYTES_PER_NS = 6,
	/* If it can be tenured in place, which reads only its headers. */
	MOST_TENURED_BYTES_PER_NS = 16,
	/* Only copying shows whether objects still last, so one pause copies after so many. */
	MOST_IN_PLACE = 8,
};

/* The smallest eden at which the fixed cost of a pause is only so much for each byte. */
static size_t to_amortize(const struct policy *policy, double ns_per_byte)
{
	return (policy->costs.least_fixed_ns + policy->costs.refining_ns.mean) / ns_per_byte;
}

static double ns_per_eden_byte(const struct costs *costs)
{
	return costs->ns_per_eden_byte.mean + 0.01;
}

static double tracing_share(const struct costs *costs)
{
	return costs_of_usual_eden_byte(costs) / ns_per_eden_byte(costs);
}

static bool is_copying_wasted(const struct costs *costs)
{
	double copying = costs->eden_survival.mean * costs->ns_per_copied_byte.mean;

	return costs->eden_survival.mean > LASTING_SHARE ||
	       copying > MOST_TRACING_SHARE * ns_per_eden_byte(costs);
}

static bool has_room_to_tenure(const struct policy *policy, size_t free)
{
	return adapts(policy) && free > 4 * policy->region_size + policy_last_stretch(policy) / 2;
}

/*
 * Holes beside what was tenured in place often go when their neighbours die. To fill them would
 * keep those regions, out of reach of partial cycles. So they may take half of the slack.
 */
static size_t tolerable_holes(const struct policy *policy, const struct measurements *now)
{
	size_t slack = left_of(policy->capacity.planned, policy->sizes.traced);

	return 2 * policy->region_size + max_size(now->old_footprint / 16, slack / 2);
}

/* Only copying fills holes, and keeps objects without pointers off the tracked pages. */
static bool should_tenure_in_place(const struct policy *policy, const struct measurements *now,
				   size_t free)
{
	return has_room_to_tenure(policy, free) && policy->eden.in_place_in_a_row < MOST_IN_PLACE &&
	       is_copying_wasted(&policy->costs) && policy->costs.pointer_free_share.mean < 0.25 &&
	       now->listed_holes < tolerable_holes(policy, now);
}

bool policy_tenures_in_place(struct policy *policy, bool may)
{
	bool does = may && policy->eden.tenures_in_place;

	policy->eden.in_place_in_a_row = does ? policy->eden.in_place_in_a_row + 1 : 0;
	return does;
}

/* A pause that is late only because it lost its CPU must not give up: tenured garbage lingers. */
size_t policy_least_copying(const struct policy *policy)
{
	double expected =
		(double)policy->sizes.eden_size * forecast_high(&policy->costs.eden_survival);

	return max_size(policy->pause_target / 2,
			2 * (expected + (double)policy->sizes.survivor_size));
}

size_t policy_most_copying(const struct policy *policy)
{
	return min_size(policy->pause_target * MOST_BYTES_PER_NS, policy->bounds.max);
}

uint64_t policy_copying_ns(const struct policy *policy, const struct measurements *now)
{
	size_t young = now->eden_used + now->survivor_used;
	double expected = costs_of_young(&policy->costs, now->eden_used, now->survivor_used).shared;
	double ns = 2 * (double)max_size(policy->pause_target, expected);

	/* Giving up pays only if most of the work may still be ahead. */
	if (costs_of_copying(&policy->costs, young) < 2 * ns || policy->settings->young_size ||
	    !has_room_to_tenure(policy, policy_outlook(policy, now).free + young))
		return 0;
	return ns;
}

bool policy_has_brief_pause(const struct policy *policy, const struct measurements *now)
{
	double ns = costs_of_young(&policy->costs, now->eden_used, now->survivor_used).total;

	return !policy->eden.tenures_in_place && ns < (double)policy->pause_target / 2 &&
	       tracing_share(&policy->costs) < BEARABLE_SHARE / 2;
}

void policy_after_refining(struct policy *policy, uint64_t ns)
{
	/* A thread that lost its CPU meanwhile says nothing of the cost. */
	forecast_add(&policy->costs.refining_ns, min_size(ns, 3 * policy->costs.least_fixed_ns));
}

/* Decides how the next young pause will work, and returns the eden that suits it. */
static size_t for_latency(struct policy *policy, const struct measurements *now, size_t fitting)
{
	const struct costs *costs = &policy->costs;
	struct outlook outlook = policy_outlook(policy, now);
	size_t most = policy->pause_target * MOST_TENURED_BYTES_PER_NS,
	       region = policy->region_size;

	if (!has_room_to_tenure(policy, left_of(outlook.free, most)))
		most = policy->pause_target * MOST_BYTES_PER_NS;
	policy->eden.tenures_in_place = should_tenure_in_place(policy, now, outlook.free);
	/* Just under whole regions, since the last buffer may overshoot. */
	if (policy->eden.tenures_in_place)
		return max_size(align_down(most + region / 2, region), region) / 64 * 63;

	double fixed_share = clamp_double(BEARABLE_SHARE - tracing_share(costs), LEAST_FIXED_SHARE,
					  MOST_FIXED_SHARE);
	size_t amortized = to_amortize(policy, fixed_share * ns_per_eden_byte(costs));
	double stretch = outlook.prefers_scans ? MOST_STRETCH_FOR_SCANS : MOST_STRETCH;
	size_t stretched = costs_eden_within(costs, now->survivor_used,
					     stretch * (double)policy->pause_target);

	return clamp_size(outlook.prefers_scans ? most : amortized, fitting,
			  min_size(stretched, most));
}

/* Stopping threads and scanning roots cost as much for a small eden, however small the heap. */
static size_t floor_within(const struct policy *policy, size_t fitting)
{
	bool is_known = adapts(policy) && policy->costs.samples >= SETTLING_PAUSES;
	double tracing = costs_of_young(&policy->costs, 1, 0).eden;
	double ns_per_byte = clamp_double(tracing / MOST_TRACING_PER_FIXED, FLOOR_NS_PER_BYTE, 1);
	size_t amortized = is_known ? to_amortize(policy, ns_per_byte) : 0;
	/* A program that sets a low heap-min wants its heap to shrink that far. */
	size_t least = min_size(FIRST_EDEN_SIZE, policy->settings->heap_min / 2 ?: SIZE_MAX);

	return clamp_size(amortized, min_size(least, fitting), MOST_EDEN_FLOOR);
}

static size_t floor_for_procedures(const struct policy *policy, const struct measurements *now)
{
	return min_size(now->procedures_ns * EDEN_PER_PROCEDURES_NS,
			max_size(2 * policy->sizes.traced, MOST_EDEN_FLOOR));
}

/* Holes are scattered, so an eden below the first size may have as many cards as one of that. */
static size_t for_brief_pause(const struct costs *costs, double ns)
{
	double marking = forecast_high(&costs->eden_survival) * costs_of_copying(costs, 1);

	return max_size(costs_eden_within(costs, 0, ns),
			marking * FIRST_EDEN_SIZE > ns ? (size_t)(ns / marking) : FIRST_EDEN_SIZE);
}

void eden_choose_range(struct policy *policy, const struct measurements *now)
{
	double *budget = &policy->sizes.young_budget_ns;

	/* While there are candidates, most of a pause is theirs. */
	*budget = policy->pause_budget / (now->has_candidates ? 3 : 1);
	policy->eden.most = UNBOUNDED;
	if (policy->traits.eden_rule == EDEN_UNBOUNDED || policy->settings->young_size)
		return;

	size_t fitting = costs_eden_within(&policy->costs, now->survivor_used, *budget);

	if (now->needs_whole_pauses && !policy->settings->pause_target) {
		*budget = clamp_double(WHOLE_PAUSE_NS_PER_BYTE * (double)now->old_footprint,
				       LEAST_WHOLE_PAUSE_NS, *budget);
		fitting = min_size(fitting, for_brief_pause(&policy->costs, *budget));
	}
	policy->eden.least = policy->traits.has_eden_floor ? floor_within(policy, fitting) : 0;
	policy->eden.least = max_size(policy->eden.least, floor_for_procedures(policy, now));
	if (policy->traits.eden_rule == EDEN_FOR_LATENCY)
		policy->eden.most = for_latency(policy, now, fitting);
	else if (policy->eden.tenures_in_place)
		policy->eden.most = tenuring_eden(now);
	else if (!always_overlaps(policy))
		policy->eden.most = fitting;
}
