// SPDX-License-Identifier: MIT
/* A bucket sort, since qsort may not run in a pause. */
#include "concurrent/ranking.h"
#include "heap/regions.h"

enum { RANKS = 64 };

struct ranking rank_regions(size_t percent_full)
{
	struct region *first[RANKS + 1] = { NULL }, **last[RANKS + 1];
	struct ranking ranking = { 0 };

	for (size_t i = 0; i <= RANKS; i++)
		last[i] = &first[i];
	for_each_region(region, KIND(REGION_OLD)) {
		size_t rank = region->live * RANKS >> heap.region_shift;

		if (!region->unswept || !region->live || rank > RANKS * percent_full / 100 ||
		    region->holds & HOLDS_FIXED || region->dormant_bytes)
			continue;
		*last[rank] = region;
		last[rank] = &region->next;
		ranking.lowest = ranking.lowest ?: region;
		ranking.highest = region;
		ranking.count++;
		ranking.garbage += garbage_in(region);
	}
	for (size_t i = RANKS + 1; i--;) {
		*last[i] = ranking.best;
		ranking.best = first[i];
	}
	return ranking;
}
