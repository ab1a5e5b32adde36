// SPDX-License-Identifier: MIT
#include "space/old/old.h"
#include "base/options.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "os/spinlock.h"
#include "space/old/survey.h"

#include <errno.h>
#include <string.h>

/* Bounds the delay of one allocation. */
enum { SWEEPS_ON_DEMAND = 4 };

static const struct space_policy *policy;

/* Not static data, which is a root: a hole's address would keep the object before it alive. */
static struct pool {
	struct spinlock lock;
	struct holes holes;
	struct holes scraps; /* small holes, listed because the heap was full */
	struct region *recycled; /* those with small holes, linked by `next` */
	size_t small_hole_bytes;
	size_t recycled_bytes; /* of those, used up since old_take_recycled_bytes */
	size_t idle_bytes; /* the sum over its regions */
	struct region *next_unswept; /* NULL if there is none */
} cache_aligned *pools;

/* Until the heap is full, only promotion fills small holes. */
static bool recycles(unsigned int holds)
{
	return !(holds & ~HOLDS_NO_POINTERS);
}

static void empty_lists(void)
{
	for (unsigned int holds = 0; holds < HOLDS_COMBINATIONS; holds++) {
		pools[holds].holes = (struct holes){ .are_wide = recycles(holds) };
		pools[holds].scraps = (struct holes){ 0 };
		pools[holds].recycled = NULL;
		pools[holds].small_hole_bytes = 0;
	}
}

int old_open(const struct space_policy *chosen)
{
	policy = chosen;
	if (!pools)
		pools = os_map(HOLDS_COMBINATIONS * sizeof(*pools));
	if (!pools)
		return fail(ENOMEM, "no memory for the free lists");
	empty_lists();
	return 0;
}

static size_t smallest_hole(unsigned int holds)
{
	return !(holds & HOLDS_FIXED) ? policy->useful_hole : GRANULE;
}

/* Under the pool's lock. */
static void set_idle(struct region *region, size_t bytes)
{
	struct pool *pool = &pools[region->holds];

	WRITE_ONCE(pool->idle_bytes, pool->idle_bytes + bytes - region->idle_bytes);
	region->idle_bytes = bytes;
}

static void list_hole(struct pool *pool, struct range hole)
{
	if (range_size(hole) >= holes_least(&pool->holes))
		holes_add(&pool->holes, hole);
	else if (!regions_available())
		holes_add(&pool->scraps, hole);
	else
		return;
	set_idle(region_of(hole.start), region_of(hole.start)->idle_bytes + range_size(hole));
}

static struct range unlist_hole(struct pool *pool, size_t size, bool thorough)
{
	struct range hole = { 0 };

	if (pool->scraps.bytes)
		hole = holes_take(&pool->scraps, size, thorough);
	if (!hole.start)
		hole = holes_take(&pool->holes, size, thorough);
	if (hole.start)
		set_idle(region_of(hole.start),
			 region_of(hole.start)->idle_bytes - range_size(hole));
	return hole;
}

/* Their links dirty the region's pages, so this is a last resort. */
static void list_small_holes(struct pool *pool, struct region *region)
{
	struct range hole = { 0, region_range(region).start + region->first_small_hole };

	while (range_size(hole = next_small_hole(region, hole.end))) {
		barrier_excuse(heap.barrier, hole.start, hole.end);
		holes_add(&pool->scraps, hole);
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

/* Or every allocation that comes before the sweeper would begin a new region. */
static void sweep_on_demand(struct pool *pool)
{
	struct region *region = pool->next_unswept;

	while ((region = region_next(region, KIND(REGION_OLD))) &&
	       !(READ_ONCE(region->holds) == pool - pools && old_claim_unswept(region)))
		region++;
	WRITE_ONCE(pool->next_unswept, region);
	if (!region)
		return;
	spin_unlock(&pool->lock);
	old_sweep(region);
	spin_lock(&pool->lock);
}

static struct range take(unsigned int holds, size_t least, size_t most, bool may_grow)
{
	struct pool *pool = &pools[holds];

	spin_lock(&pool->lock);

	struct range taken = unlist_hole(pool, least, false);

	for (int sweeps = 0; !taken.start && pool->next_unswept &&
			     (sweeps < SWEEPS_ON_DEMAND || !regions_available());
	     sweeps++) {
		sweep_on_demand(pool);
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

void old_commit(unsigned int holds, struct range taken, uintptr_t top)
{
	struct start_writer starts = { 0 };

	for (uintptr_t cell = taken.start; cell < top; cell += header_cell_size(*header_at(cell)))
		starts_add(&starts, cell + HEADER_SIZE);
	starts_flush(&starts);
	old_declare(holds, taken, top);
}

struct range old_reserve(unsigned int holds, size_t size)
{
	return take(holds, size, size, true);
}

void old_declare(unsigned int holds, struct range taken, uintptr_t top)
{
	__atomic_fetch_add(&region_of(taken.start)->live, top - taken.start, __ATOMIC_RELAXED);
	if (taken.end - top < smallest_hole(holds))
		return;
	spin_lock(&pools[holds].lock);
	list_hole(&pools[holds], (struct range){ top, taken.end });
	spin_unlock(&pools[holds].lock);
}

static uintptr_t allocate_large(uint64_t header, size_t cell_size, unsigned int holds)
{
	struct region *region =
		region_take_large(HEADER_SIZE + cell_size, holds, policy->reclaims_large);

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
	old_commit(holds, cell, cell.end);
	return cell.start + HEADER_SIZE;
}

uintptr_t old_allocate(uint64_t header, size_t cell_size, bool fixed, bool any_room)
{
	unsigned int holds =
		(header_has_pointers(header) ? 0 : HOLDS_NO_POINTERS) | (fixed ? HOLDS_FIXED : 0);
	unsigned int ambiguous = header & HEADER_AMBIGUOUS ? HOLDS_AMBIGUOUS : 0;

	holds |= ambiguous;
	if (policy->small_object && cell_size > size_with_header(policy->small_object))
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

void old_forget_holes(void)
{
	memset(pools, 0, HOLDS_COMBINATIONS * sizeof(*pools));
	empty_lists();
	for_each_region(region, KIND(REGION_OLD))
		region->idle_bytes = 0;
}

void old_begin_sweep(void)
{
	empty_lists();
	for (struct pool *pool = pools; pool < pools + HOLDS_COMBINATIONS; pool++)
		pool->next_unswept = heap.regions;
}

void old_count_as_idle(struct region *region, size_t bytes)
{
	spin_lock(&pools[region->holds].lock);
	set_idle(region, bytes);
	spin_unlock(&pools[region->holds].lock);
}

void old_sweep_later(struct region *region)
{
	spin_lock(&pools[region->holds].lock);
	WRITE_ONCE(region->unswept, true);
	WRITE_ONCE(pools[region->holds].next_unswept, heap.regions);
	spin_unlock(&pools[region->holds].lock);
}

bool old_claim_unswept(struct region *region)
{
	return READ_ONCE(region->unswept) &&
	       __atomic_exchange_n(&region->unswept, false, __ATOMIC_RELAXED);
}

/* Under the pool's lock. */
static void push_recycled(struct region *region, size_t first_hole)
{
	struct pool *pool = &pools[region->holds];

	region->first_small_hole = first_hole;
	region->next = pool->recycled;
	WRITE_ONCE(pool->recycled, region);
}

void old_sweep(struct region *region)
{
	struct pool *pool = &pools[region->holds];
	struct survey found = { .listed.are_wide = recycles(region->holds) };

	if (region->dormant_bytes)
		return;
	survey_region(region, options.stress ? GRANULE : smallest_hole(region->holds), &found);
	spin_lock(&pool->lock);
	holes_merge(&pool->holes, &found.listed);
	set_idle(region, found.listed.bytes + found.small_bytes);
	region->small_hole_bytes = found.small_bytes;
	pool->small_hole_bytes += found.small_bytes;
	if (found.small_bytes)
		push_recycled(region, HEADER_SIZE);
	spin_unlock(&pool->lock);
}

struct region *old_take_recycled(unsigned int holds)
{
	struct pool *pool = &pools[holds];

	if (!READ_ONCE(pool->recycled) && !READ_ONCE(pool->next_unswept))
		return NULL;
	spin_lock(&pool->lock);
	if (!pool->recycled && !pool->holes.bytes && pool->next_unswept)
		sweep_on_demand(pool);

	struct region *region = pool->recycled;

	if (region)
		WRITE_ONCE(pool->recycled, region->next);
	spin_unlock(&pool->lock);
	return region;
}

void old_return_recycled(struct region *region, size_t used_up, uintptr_t resume)
{
	struct pool *pool = &pools[region->holds];

	spin_lock(&pool->lock);
	region->small_hole_bytes -= used_up;
	pool->small_hole_bytes -= used_up;
	pool->recycled_bytes += used_up;
	set_idle(region, region->idle_bytes - used_up);
	if (region->small_hole_bytes)
		push_recycled(region, resume - region_range(region).start);
	spin_unlock(&pool->lock);
}

size_t old_take_recycled_bytes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i <= HOLDS_NO_POINTERS; i++) {
		bytes += pools[i].recycled_bytes;
		pools[i].recycled_bytes = 0;
	}
	return bytes;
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
		used = left_of(used, READ_ONCE(pools[i].idle_bytes));
	return used;
}

size_t old_promotion_holes(void)
{
	return READ_ONCE(pools[0].idle_bytes) + READ_ONCE(pools[HOLDS_NO_POINTERS].idle_bytes);
}

size_t old_listed_holes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i <= HOLDS_NO_POINTERS; i++)
		bytes += READ_ONCE(pools[i].holes.bytes) + READ_ONCE(pools[i].scraps.bytes) +
			 READ_ONCE(pools[i].small_hole_bytes);
	return bytes;
}
