// SPDX-License-Identifier: MIT
/* Turns unswept regions into free regions and holes. */
#include "base/options.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old/pool.h"
#include "thread/workers.h"

#include <string.h>

/* What the sweep of one region finds, before it takes the pool's lock. */
struct findings {
	struct holes listed;
	size_t small_bytes; /* of the holes too small for those lists; see heap.small_holes */
};

static bool releases_gaps;

void old_sweeps_release_gaps(bool releases)
{
	releases_gaps = releases;
}

static void add_small_hole(struct findings *found, struct range gap)
{
	/* Only now, so that a region without any costs no page of the table. */
	if (!found->small_bytes) {
		struct range granules = region_granules(region_of(gap.start));

		bitmap_clear_range(heap.small_holes, granules.start, granules.end);
	}
	bitmap_set_range(heap.small_holes, granule_of(gap.start), granule_of(gap.end));
	found->small_bytes += range_size(gap);
}

static void add_hole(struct range gap, void *argument)
{
	struct findings *found = argument;

	barrier_excuse(heap.barrier, gap.start, gap.end);
	poison(gap);
	if (range_size(gap) < holes_least(&found->listed)) {
		add_small_hole(found, gap);
		return;
	}
	if (releases_gaps && range_size(gap) >= WIDE_GAP)
		regions_release_pages(gap_pages(gap));
	holes_add(&found->listed, gap);
}

/* Until the heap is full, only promotion fills the small holes of the pools that it uses. */
static struct holes no_holes(unsigned int holds)
{
	return (struct holes){ .are_wide = !(holds & ~HOLDS_NO_POINTERS) };
}

void old_sweep(struct region *region)
{
	struct pool *pool = &old_pools[region->holds];
	struct findings found = { no_holes(region->holds), 0 };

	if (region->dormant_bytes)
		return;
	region_each_gap(region, options.stress ? GRANULE : smallest_hole(region->holds), add_hole,
			&found);
	spin_lock(&pool->lock);
	holes_merge(&pool->holes, &found.listed);
	pool_add_idle(region, found.listed.bytes + found.small_bytes - region->idle_bytes);
	region->small_hole_bytes = 0;
	pool_add_small_holes(region, found.small_bytes, region_cells(region).start);
	spin_unlock(&pool->lock);
}

void pools_unlist_all(void)
{
	for (unsigned int holds = 0; holds < HOLDS_COMBINATIONS; holds++) {
		old_pools[holds].holes = no_holes(holds);
		old_pools[holds].scraps = (struct holes){ 0 };
		old_pools[holds].recycled = NULL;
		old_pools[holds].small_hole_bytes = 0;
	}
}

void old_forget_holes(void)
{
	memset(old_pools, 0, HOLDS_COMBINATIONS * sizeof(*old_pools));
	pools_unlist_all();
	for_each_region(region, KIND(REGION_OLD))
		region->idle_bytes = 0;
}

void old_begin_sweep(void)
{
	pools_unlist_all();
	for (unsigned int holds = 0; holds < HOLDS_COMBINATIONS; holds++)
		old_pools[holds].next_unswept = heap.regions;
	for_each_region(region, KIND(REGION_OLD))
		region->unswept = true;
}

void old_abandon_sweep(void)
{
	for_each_region(region, KIND(REGION_OLD))
		region->unswept = false;
}

void old_sweep_later(struct region *region)
{
	struct pool *pool = &old_pools[region->holds];

	spin_lock(&pool->lock);
	WRITE_ONCE(region->unswept, true);
	WRITE_ONCE(pool->next_unswept, heap.regions);
	spin_unlock(&pool->lock);
}

/* Returns whether the region was unswept, and is now the caller's to sweep or free. */
static bool claim(struct region *region)
{
	return READ_ONCE(region->unswept) &&
	       __atomic_exchange_n(&region->unswept, false, __ATOMIC_RELAXED);
}

/* Or every allocation that comes before the sweeper would begin a new region. */
void pool_sweep_one(struct pool *pool)
{
	struct region *region = pool->next_unswept;

	while ((region = region_next(region, KIND(REGION_OLD))) &&
	       !(READ_ONCE(region->holds) == pool - old_pools && claim(region)))
		region++;
	WRITE_ONCE(pool->next_unswept, region);
	if (!region)
		return;
	spin_unlock(&pool->lock);
	old_sweep(region);
	spin_lock(&pool->lock);
}

static void sweep_or_free(struct region *region)
{
	if (!claim(region))
		return;
	if (!region->live) {
		ASSERT(!old_has_objects(region));
		old_free_region(region);
	} else if (!(region->holds & HOLDS_FIXED) && region->live > heap.region_size / 32 * 31) {
		old_count_as_idle(region, 0); /* so little is left to compaction */
	} else {
		old_sweep(region);
	}
}

void old_free_empty_regions(void)
{
	for_each_region(region, KIND(REGION_OLD))
		if (!region->live)
			sweep_or_free(region);
}

bool old_sweep_rest(bool restart)
{
	static struct region_walk walk = { .kinds = KIND(REGION_OLD), .visit = sweep_or_free };

	if (restart)
		walk.next = heap.regions;
	return region_walk_alone(&walk);
}
