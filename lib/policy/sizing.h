/* SPDX-License-Identifier: MIT */
/* How large the heap and its spaces are, and when the old generation must be collected. */
#pragma once
#include "policy/collector.h"
#include "os/limits.h"
#include "space/space.h"
#include "trace/evacuate.h"

struct sizing {
	const struct collector *policy; /* `collector` is set only when pgc_init is through */
	size_t min, max;
	size_t comfortable; /* under a cgroup's limit, only live data takes the heap beyond this */
	struct {
		size_t min, max, comfortable;
	} chosen; /* at the start */
	size_t overdraft; /* beyond those two limits: see sizing_overdraw */
	size_t ceiling; /* that no overdraft passes */
	size_t slack_percent; /* unless heap-slack is set */
	size_t region_size, reserved;
	size_t pretenure_cell; /* larger cells skip the young generation */

	uint64_t pause_target;
	double pause_budget;

	size_t capacity, young_size;
	size_t old_goal; /* a concurrent cycle should end before the old generation is larger */
	size_t soft_limit, soft_stretch; /* where it is late, and what is left of the plan there */
	unsigned int tenuring_threshold;
	bool has_elastic_survivors; /* they may outgrow their space, at the expense of eden */

	/* What policy/adaptive.h changes. */
	double growth; /* multiplies the room that live data gets; 1 at least */
	size_t eden_wanted; /* eden leaves the rest of its share unused */
	double survivor_share; /* of the young generation, for each survivor space */
	unsigned int max_tenuring_threshold;
};

extern struct sizing sizing;

/* Derives the bounds from the options and limits. Returns 0, or -1 through fail(). */
int sizing_choose(const struct collector *chosen, const struct limits *limits);
/* Sizes the spaces of the empty heap. */
void sizing_start(void);

/* For a program that has wishes later. The bounds that were chosen at the start only narrow. */
void sizing_change(size_t min, size_t max, size_t slack_percent);

/*
 * A hidden pointer is only inferred, and most inferences are false. What they alone keep cannot be
 * freed, but must not take the program's room, so the heap may pass its limit by that much.
 * Call this before an allocation fails, after a full collection. Returns whether it made room.
 */
bool sizing_overdraw(size_t wanted);
/* Before memory is claimed: takes back what may no longer be due. */
void sizing_repay(void);

void sizing_after_young(const struct evacuation *evacuation, size_t wanted);
void sizing_before_marking(void);
/* `traced` is `old_live` without what became old during the marking. */
void sizing_after_marking(size_t traced, size_t old_live);
void sizing_after_full(size_t wanted);

static inline size_t sizing_limit(void)
{
	return sizing.max + sizing.overdraft;
}

/* What the old generation takes from the heap: holes count, unless promotion can fill them. */
size_t sizing_old_footprint(void);
/* The live data that the last marking or full collection found. */
size_t sizing_traced(void);
size_t sizing_expected_promotion(void);

/* As in HotSpot: the more room is left, the longer a soft reference may go unread. */
uint64_t sizing_soft_lifetime_ms(void);

/* Just after a measurement: whether the regions in use are far more than the heap now needs. */
bool sizing_holds_idle_memory(void);

/* Whether holes that promotion cannot fill leave the young generation little room. */
bool sizing_is_crowded_by_holes(void);

/* How far the old generation may grow before young collections lack room. A hint without a lock. */
size_t sizing_headroom(void);
/* The end of that, in which threads are slowed down. */
size_t sizing_last_stretch(void);
/* In free regions, up to the heap's limit. */
size_t sizing_free_bytes(void);

/* For what a pause moves within the old generation: it may pass the capacity a little. */
size_t sizing_room_for_copies(void);

/* Whether the old generation could grow by this much and leave young collections room to work. */
bool sizing_has_reserve(size_t bytes);

/* Whether the old generation has outgrown the running cycle's plan, and haste would free some. */
bool sizing_is_past_plan(void);
/* Whether the old generation may grow by this much before the next collection. */
bool sizing_old_has_room(size_t bytes);
/* `obtainable` is the room that promotion could find. */
bool sizing_promotion_fits(size_t obtainable);

/* Whether so much was allocated since the live data was measured that the figure may be stale. */
bool sizing_may_be_too_large(void);
