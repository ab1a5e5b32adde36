/* SPDX-License-Identifier: MIT */
/* How large the heap and its spaces are, and when the old generation must be collected. */
#pragma once
#include "os/limits.h"
#include "trace/evacuate.h"

struct sizing {
	size_t min, max;
	size_t comfortable; /* under a cgroup's limit, only live data takes the heap beyond this */
	size_t region_size, reserved;
	size_t pretenure_cell; /* larger cells skip the young generation */

	size_t capacity, young_size;
	unsigned int tenuring_threshold;

	/* What a collector's policy may set. */
	double growth; /* multiplies the room that live data gets; 1 at least */
	double survivor_share; /* of the young generation, for each survivor space */
	unsigned int max_tenuring_threshold;
};

extern struct sizing sizing;

/* Derives the bounds from the options and limits. Returns 0, or -1 through fail(). */
int sizing_choose(const struct limits *limits);
/* Sizes the spaces of the empty heap. */
void sizing_start(void);

void sizing_after_young(const struct evacuation *evacuation);
void sizing_after_full(size_t wanted);

static inline size_t sizing_old_size(void)
{
	return sizing.capacity - sizing.young_size;
}

/* Whether the old generation may grow by this much before it is collected. */
bool sizing_old_has_room(size_t bytes);
bool sizing_promotion_fits(void);

/* Whether so much was allocated since the last full collection that its figures may be stale. */
bool sizing_may_be_too_large(void);
