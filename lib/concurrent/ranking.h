/* SPDX-License-Identifier: MIT */
/* Which old regions have the most to gain from moving their objects out. */
#pragma once
#include "heap/heap.h"

struct ranking {
	struct region *best; /* they are linked by `next` */
	const struct region *lowest, *highest;
	size_t count, garbage;
};

static inline size_t garbage_in(const struct region *region)
{
	return heap.region_size - region->live;
}

/* In a pause: the unswept regions that are at most so full, but not empty, emptiest first. */
struct ranking rank_regions(size_t percent_full);
