// SPDX-License-Identifier: MIT
#include "space/old.h"
#include "base/options.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "os/spinlock.h"
#include "space/gaps.h"
#include "space/holes.h"

#include <string.h>

/* Where compaction will close it anyway, a smaller hole is not worth a trip to the free list. */
enum { USEFUL_HOLE = 256 };

static struct pool {
	struct spinlock lock;
	struct holes holes;
} cache_aligned pools[HOLDS_COMBINATIONS];

static size_t smallest_hole(unsigned int holds)
{
	return options.moving && !(holds & HOLDS_FIXED) ? USEFUL_HOLE : GRANULE;
}

static struct range take(unsigned int holds, size_t least, size_t most, bool may_grow)
{
	struct pool *pool = &pools[holds];

	spin_lock(&pool->lock);

	struct range taken = holes_take(&pool->holes, least, false);

	if (!range_size(taken) && may_grow) {
		struct region *region = region_take(REGION_OLD, holds);

		taken = region ? region_cells(region) : holes_take(&pool->holes, least, true);
	}
	if (range_size(taken) > most) {
		holes_add(&pool->holes, (struct range){ taken.start + most, taken.end });
		taken.end = taken.start + most;
	}
	spin_unlock(&pool->lock);
	return taken;
}

struct range old_take(unsigned int holds, size_t least, size_t most)
{
	return take(holds, least, most, true);
}

void old_commit(unsigned int holds, struct range taken, uintptr_t top)
{
	struct start_writer starts = { 0 };

	for (uintptr_t cell = taken.start; cell < top; cell += header_cell_size(*heap_word(cell)))
		starts_add(&starts, cell + HEADER_SIZE);
	starts_flush(&starts);
	if (taken.end - top < smallest_hole(holds))
		return;
	spin_lock(&pools[holds].lock);
	holes_add(&pools[holds].holes, (struct range){ top, taken.end });
	spin_unlock(&pools[holds].lock);
}

static uintptr_t allocate_large(uint64_t header, size_t cell_size, unsigned int holds)
{
	struct region *region = region_take_large(HEADER_SIZE + cell_size, holds);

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
	memset(heap_word(cell.start), 0, cell_size);
	*heap_word(cell.start) = header_with_cell_size(header, cell_size);
	old_commit(holds, cell, cell.end);
	return cell.start + HEADER_SIZE;
}

uintptr_t old_allocate(uint64_t header, size_t cell_size, bool fixed, enum old_effort effort)
{
	unsigned int holds =
		(header_has_pointers(header) ? 0 : HOLDS_NO_POINTERS) | (fixed ? HOLDS_FIXED : 0);
	bool any_room = effort == OLD_ANY_ROOM;

	if (cell_size > old_max_cell())
		return any_room ? allocate_large(header, cell_size, holds) : 0;

	uintptr_t object = allocate_small(header, cell_size, holds, any_room);

	/* Any object may be scanned, and any may stay put. */
	for (unsigned int other = 0; !object && any_room && other < HOLDS_COMBINATIONS; other++)
		if (!(other & ~holds & HOLDS_NO_POINTERS) && !(holds & ~other & HOLDS_FIXED))
			object = allocate_small(header, cell_size, other, true);
	return object;
}

void old_forget_holes(void)
{
	memset(pools, 0, sizeof(pools));
}

static void add_hole(struct range gap, void *holes)
{
	poison(gap);
	holes_add(holes, gap);
}

void old_sweep(struct region *region)
{
	struct pool *pool = &pools[region->holds];
	struct holes found = { 0 };

	if (region->dormant_bytes)
		return;
	region_each_gap(region, options.stress ? GRANULE : smallest_hole(region->holds), add_hole,
			&found);
	spin_lock(&pool->lock);
	holes_merge(&pool->holes, &found);
	spin_unlock(&pool->lock);
}

void old_free_large(struct region *region)
{
	const struct region *last = region_of(large_object_of(region) + region->large_size - 1);

	while (region <= last)
		region_free(region++);
}

size_t old_used(void)
{
	size_t used = regions_bytes_of(OLD_KINDS);

	for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
		used -= pools[i].holes.bytes;
	return used;
}

size_t old_promotion_holes(void)
{
	return options.moving ? pools[0].holes.bytes + pools[HOLDS_NO_POINTERS].holes.bytes : 0;
}
