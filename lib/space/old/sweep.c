// SPDX-License-Identifier: MIT
#include "space/old/sweep.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "space/old/old.h"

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

static void sweep(struct region *region)
{
	bool can_be_compacted = !(region->holds & HOLDS_FIXED);

	if (!region->live)
		free_empty(region);
	else if (can_be_compacted && region->live > heap.region_size / 32 * 31)
		old_count_as_idle(region, 0);
	else
		old_sweep(region);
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
		sweep(region);
	return region;
}
