// SPDX-License-Identifier: MIT
#include "space/old/recycler.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/pool.h"

/* What one cell may pass over, which is of no use until the next sweep. */
#define MOST_SKIPPED ((size_t)512)

struct range next_small_hole(const struct region *region, uintptr_t from)
{
	struct range run =
		bitmap_next_run(heap.small_holes, granule_of(from), region_granules(region).end, 0);

	return (struct range){ object_at(run.start) - HEADER_SIZE,
			       object_at(run.end) - HEADER_SIZE };
}

void pool_add_small_holes(struct region *region, ptrdiff_t bytes, uintptr_t from)
{
	struct pool *pool = &old_pools[region->holds];

	region->small_hole_bytes += bytes;
	pool->small_hole_bytes += bytes;
	if (!region->small_hole_bytes)
		return;
	region->first_small_hole = from - region_range(region).start;
	region->next = pool->recycled;
	WRITE_ONCE(pool->recycled, region);
}

static struct region *take_region(struct pool *pool)
{
	if (!READ_ONCE(pool->recycled) && !READ_ONCE(pool->next_unswept))
		return NULL;
	spin_lock(&pool->lock);
	if (!pool->recycled && !pool->holes.bytes && pool->next_unswept)
		pool_sweep_one(pool);

	struct region *region = pool->recycled;

	if (region)
		WRITE_ONCE(pool->recycled, region->next);
	spin_unlock(&pool->lock);
	return region;
}

static void declare_cells(struct recycler *recycler, uintptr_t top)
{
	uintptr_t cell = recycler->hole.start;

	if (cell == top)
		return;
	recycler->first_cell = recycler->first_cell ? recycler->first_cell : cell;
	recycler->end_of_cells = top;
	recycler->filled += top - cell;
	for (; cell < top; cell += header_cell_size(*header_at(cell)))
		starts_add(&recycler->starts, cell + HEADER_SIZE);
}

/* `resume` is where its holes go on, or 0. */
static void leave_region(struct recycler *recycler, uintptr_t resume)
{
	struct region *region = recycler->region;
	struct pool *pool = &old_pools[region->holds];
	size_t used_up = recycler->filled + recycler->skipped;

	starts_flush(&recycler->starts);
	if (recycler->filled && region_is_tracked(region))
		cards_note_arrival((struct range){ recycler->first_cell, recycler->end_of_cells });
	__atomic_fetch_add(&region->live, recycler->filled, __ATOMIC_RELAXED);
	spin_lock(&pool->lock);
	pool->recycled_bytes += used_up;
	pool_add_idle(region, -used_up);
	pool_add_small_holes(region, -used_up, resume);
	spin_unlock(&pool->lock);
	*recycler = (struct recycler){ 0 };
}

/* Returns false if the pool has no more. */
static bool advance(struct recycler *recycler, unsigned int holds)
{
	for (;;) {
		if (recycler->region) {
			recycler->hole = next_small_hole(recycler->region, recycler->hole.end);
			if (range_size(recycler->hole))
				return true;
			leave_region(recycler, 0);
		}
		recycler->region = take_region(&old_pools[holds]);
		if (!recycler->region)
			return false;
		recycler->hole.end =
			region_range(recycler->region).start + recycler->region->first_small_hole;
		region_expect_stores(recycler->region);
	}
}

struct range recycler_next(struct recycler *recycler, uintptr_t top, unsigned int holds,
			   size_t wanted)
{
	size_t rest = 0, skipped = 0;

	if (recycler->region) {
		declare_cells(recycler, top);
		rest = recycler->hole.end - top;
	}
	do {
		recycler->skipped += rest;
		skipped += rest;
		if (!advance(recycler, holds))
			return (struct range){ 0 };
		rest = range_size(recycler->hole);
	} while (rest < wanted && skipped < MOST_SKIPPED);
	/* The processor does not foresee stores that skip about. */
	for (size_t ahead = 8; ahead < 12; ahead++)
		prefetch(recycler->hole.start + ahead * CACHE_LINE);
	return recycler->hole;
}

void recycler_close(struct recycler *recycler, uintptr_t top)
{
	if (!recycler->region)
		return;
	declare_cells(recycler, top);
	leave_region(recycler, top);
}

size_t old_take_recycled_bytes(void)
{
	size_t bytes = old_pools[0].recycled_bytes + old_pools[HOLDS_NO_POINTERS].recycled_bytes;

	old_pools[0].recycled_bytes = old_pools[HOLDS_NO_POINTERS].recycled_bytes = 0;
	return bytes;
}
