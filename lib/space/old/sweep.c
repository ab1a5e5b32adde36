// SPDX-License-Identifier: MIT
/* Turns unswept regions into free regions and holes. */
#include "base/options.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old/pool.h"
#include "thread/background.h"
#include "thread/workers.h"

#include <string.h>

static bool releases_gaps;

void old_sweeps_release_gaps(bool releases)
{
	releases_gaps = releases;
}

static void add_small_hole(const struct region *region, struct range gap, bool is_first)
{
	/* Only now, so that a region without any costs no page of the table. */
	if (is_first)
		bitmap_clear_range(heap.small_holes, region_granules(region).start,
				   region_granules(region).end);
	bitmap_set_range(heap.small_holes, granule_of(gap.start), granule_of(gap.end));
}

/* With `may_yield` it may return false, having listed nothing. */
static bool sweep(struct region *region, bool may_yield)
{
	struct pool *pool = &old_pools[region->holds];
	size_t least = options.stress ? GRANULE : smallest_hole(region->holds), small_bytes = 0;
	struct holes found = { 0 };

	if (region->dormant_bytes)
		return true;
	for_each_gap(gap, region, least) {
		if (may_yield && background_should_yield())
			return false;
		barrier_excuse(heap.barrier, gap.start, gap.end);
		poison(gap);
		if (releases_gaps && range_size(gap) >= WIDE_GAP)
			regions_release_pages(gap_pages(gap));
		if (is_for_recycler(gap)) {
			add_small_hole(region, gap, !small_bytes);
			small_bytes += range_size(gap);
		} else {
			holes_add(&found, gap);
		}
	}
	spin_lock(&pool->lock);
	holes_merge(&pool->holes, &found);
	pool_add_idle(region, found.bytes + small_bytes - region->idle_bytes);
	region->small_hole_bytes = 0;
	pool_add_small_holes(region, small_bytes, region_cells(region).start);
	spin_unlock(&pool->lock);
	return true;
}

void old_sweep(struct region *region)
{
	sweep(region, false);
}

void old_forget_holes(void)
{
	memset(old_pools, 0, HOLDS_COMBINATIONS * sizeof(*old_pools));
	for_each_region(region, KIND(REGION_OLD))
		region->idle_bytes = 0;
}

void old_begin_sweep(void)
{
	for (struct pool *pool = old_pools; pool < old_pools + HOLDS_COMBINATIONS; pool++) {
		pool->holes = (struct holes){ 0 };
		pool->recycled = NULL;
		pool->small_hole_bytes = 0;
		pool->next_unswept = heap.regions;
	}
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

static void sweep_or_free(struct region *region);

static struct region_walk walk = { .kinds = KIND(REGION_OLD), .visit = sweep_or_free };

/* No pause waits for a whole region, but the second try is seen through, so that sweeps end. */
static void sweep_or_put_back(struct region *region)
{
	static bool has_yielded;

	has_yielded = !sweep(region, !has_yielded);
	if (has_yielded) {
		old_sweep_later(region);
		walk.next = region;
	}
}

static void sweep_or_free(struct region *region)
{
	if (!claim(region))
		return;
	if (!region->live) {
		ASSERT(!old_has_objects(region));
		old_free_region(region);
	} else if (!(region->holds & HOLDS_FIXED) && region->live > heap.region_size / 32 * 31) {
		old_count_as_idle(region, 0); /* compaction may close its few gaps */
	} else {
		sweep_or_put_back(region);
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
	if (restart)
		walk.next = heap.regions;
	return region_walk_alone(&walk);
}
