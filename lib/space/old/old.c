// SPDX-License-Identifier: MIT
#include "space/old/old.h"
#include "heap/regions.h"
#include "space/old/pool.h"

#include <errno.h>
#include <string.h>

/* Bounds the delay of one allocation. */
enum { SWEEPS_ON_DEMAND = 4 };

const struct space_policy *old_policy;
struct pool *old_pools;

int old_open(const struct space_policy *policy)
{
	old_policy = policy;
	if (!old_pools)
		old_pools = os_map(HOLDS_COMBINATIONS * sizeof(*old_pools));
	return old_pools ? 0 : fail(ENOMEM, "no memory for the free lists");
}

static void list_hole(struct pool *pool, struct range hole)
{
	if (is_for_recycler(hole) && regions_available())
		return;
	holes_add(&pool->holes, hole);
	pool_add_idle(region_of(hole.start), range_size(hole));
}

static struct range unlist_hole(struct pool *pool, size_t size, bool thorough)
{
	struct range hole = holes_take(&pool->holes, size, thorough);

	if (hole.start)
		pool_add_idle(region_of(hole.start), -range_size(hole));
	return hole;
}

/* Their links dirty the region's pages, so this is a last resort. */
static void list_small_holes(struct pool *pool, struct region *region)
{
	struct range hole = { 0, region_range(region).start + region->first_small_hole };

	while (range_size(hole = next_small_hole(region, hole.end))) {
		barrier_excuse(heap.barrier, hole.start, hole.end);
		holes_add(&pool->holes, hole);
	}
	pool->small_hole_bytes -= region->small_hole_bytes;
	region->small_hole_bytes = 0;
}

static struct range unlist_any_hole(struct pool *pool, size_t size)
{
	struct range hole = unlist_hole(pool, size, true);

	if (hole.start || size >= WIDE_HOLE || !pool->recycled)
		return hole;
	for (struct region *region = pool->recycled; region; region = region->next)
		list_small_holes(pool, region);
	WRITE_ONCE(pool->recycled, NULL);
	return unlist_hole(pool, size, true);
}

static struct range take(unsigned int holds, size_t least, size_t most, bool may_grow)
{
	struct pool *pool = &old_pools[holds];

	spin_lock(&pool->lock);

	struct range taken = unlist_hole(pool, least, false);

	for (int sweeps = 0; !taken.start && pool->next_unswept &&
			     (sweeps < SWEEPS_ON_DEMAND || !regions_available());
	     sweeps++) {
		pool_sweep_one(pool);
		taken = unlist_hole(pool, least, false);
	}
	if (!taken.start && may_grow) {
		struct region *region = region_take(REGION_OLD, holds);

		taken = region ? region_cells(region) : unlist_any_hole(pool, least);
	}
	if (taken.start)
		barrier_excuse(heap.barrier, taken.start,
			       min_size(taken.end, taken.start + most + GRANULE));
	if (range_size(taken) > most) {
		list_hole(pool, (struct range){ taken.start + most, taken.end });
		taken.end = taken.start + most;
	}
	spin_unlock(&pool->lock);
	return taken;
}

struct range old_take(unsigned int holds, size_t least, size_t most)
{
	struct range taken = take(holds, least, most, true);

	/* A fresh region is not watched yet. */
	if (taken.start && taken.start != region_cells(region_of(taken.start)).start)
		region_expect_stores(region_of(taken.start));
	return taken;
}

void old_commit(struct range taken, uintptr_t top)
{
	struct start_writer starts = { 0 };

	for (uintptr_t cell = taken.start; cell < top; cell += header_cell_size(*header_at(cell)))
		starts_add(&starts, cell + HEADER_SIZE);
	starts_flush(&starts);
	old_declare(taken, top);
}

struct range old_reserve(unsigned int holds, size_t size)
{
	return take(holds, size, size, true);
}

void old_declare(struct range taken, uintptr_t top)
{
	struct region *region = region_of(taken.start);
	struct pool *pool = &old_pools[region->holds];

	__atomic_fetch_add(&region->live, top - taken.start, __ATOMIC_RELAXED);
	if (taken.end - top < smallest_hole(region->holds))
		return;
	spin_lock(&pool->lock);
	list_hole(pool, (struct range){ top, taken.end });
	spin_unlock(&pool->lock);
}

static uintptr_t allocate_large(uint64_t header, size_t cell_size, unsigned int holds)
{
	struct region *region =
		region_take_large(HEADER_SIZE + cell_size, holds, old_policy->reclaims_large);

	if (!region)
		return 0;
	region->large_size = cell_size - HEADER_SIZE;
	*header_of(large_object_of(region)) = header_with_cell_size(header, 0);
	return large_object_of(region);
}

static uintptr_t allocate_small(uint64_t header, size_t cell_size, unsigned int holds,
				bool may_grow)
{
	struct range cell = take(holds, cell_size, cell_size, may_grow);

	if (!range_size(cell))
		return 0;
	memset(heap_memory(cell.start), 0, cell_size);
	*header_at(cell.start) = header_with_cell_size(header, cell_size);
	old_commit(cell, cell.end);
	return cell.start + HEADER_SIZE;
}

uintptr_t old_allocate(uint64_t header, size_t cell_size, bool fixed, bool any_room)
{
	unsigned int holds =
		(header_has_pointers(header) ? 0 : HOLDS_NO_POINTERS) | (fixed ? HOLDS_FIXED : 0);
	unsigned int ambiguous = header & HEADER_AMBIGUOUS ? HOLDS_AMBIGUOUS : 0;

	holds |= ambiguous;
	if (old_policy->small_object && cell_size > size_with_header(old_policy->small_object))
		holds |= HOLDS_MEDIUM;
	if (ambiguous)
		WRITE_ONCE(heap.has_ambiguous, true);
	if (cell_size > old_max_cell())
		return any_room ? allocate_large(header, cell_size, holds) : 0;

	uintptr_t object = allocate_small(header, cell_size, holds, any_room);

	/* Any object may be scanned, and any may stay put. */
	for (unsigned int other = 0; !object && any_room && other < HOLDS_COMBINATIONS; other++)
		if (!(other & ~holds & HOLDS_NO_POINTERS) && !(holds & ~other & HOLDS_FIXED) &&
		    (other & HOLDS_AMBIGUOUS) == ambiguous)
			object = allocate_small(header, cell_size, other, true);
	return object;
}

void old_count_as_idle(struct region *region, size_t bytes)
{
	spin_lock(&old_pools[region->holds].lock);
	pool_add_idle(region, bytes - region->idle_bytes);
	spin_unlock(&old_pools[region->holds].lock);
}

void old_free_region(struct region *region)
{
	old_count_as_idle(region, 0);
	region_free(region);
}

void old_free_large(struct region *region)
{
	const struct region *last = region_of(large_object_of(region) + region->large_size - 1);
	size_t granule = granule_of(large_object_of(region));

	bitmap_clear_range(heap.white, granule, granule + 1);
	bitmap_clear_range(heap.finalizable, granule, granule + 1);
	while (region <= last)
		region_free(region++);
}

size_t old_used(void)
{
	size_t used = regions_bytes_of(OLD_KINDS);

	for (size_t i = 0; i < HOLDS_COMBINATIONS; i++)
		used = left_of(used, READ_ONCE(old_pools[i].idle_bytes));
	return used;
}

size_t old_promotion_holes(void)
{
	return READ_ONCE(old_pools[0].idle_bytes) +
	       READ_ONCE(old_pools[HOLDS_NO_POINTERS].idle_bytes);
}

size_t old_medium_holes(void)
{
	return READ_ONCE(old_pools[HOLDS_MEDIUM].idle_bytes) +
	       READ_ONCE(old_pools[HOLDS_MEDIUM | HOLDS_NO_POINTERS].idle_bytes);
}

size_t old_listed_holes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i <= HOLDS_NO_POINTERS; i++)
		bytes += READ_ONCE(old_pools[i].holes.bytes) +
			 READ_ONCE(old_pools[i].small_hole_bytes);
	return bytes;
}
