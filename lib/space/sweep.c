// SPDX-License-Identifier: MIT
#include "space/sweep.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "space/old.h"

static void free_empty(struct region *region)
{
	struct range granules = region_granules(region);

	ASSERT(bitmap_next_set(heap.starts, granules.start, granules.end) == granules.end);
	old_free_region(region);
}

void sweep_empty_regions(void)
{
	for_each_region(region, KIND(REGION_OLD))
		if (region->unswept && !region->live)
			free_empty(region);
}

bool sweep_next_region(bool restart)
{
	static struct region *cursor;
	struct region *region;

	if (restart)
		cursor = heap.regions;
	do
		region = region_claim(&cursor, KIND(REGION_OLD));
	while (region && !old_claim_unswept(region));
	if (region)
		(region->live ? old_sweep : free_empty)(region);
	return region;
}
