// SPDX-License-Identifier: MIT
#include "space/young/young.h"
#include "base/options.h"
#include "heap/regions.h"
#include "os/spinlock.h"
#include "space/gaps.h"

/* A request over SMALL_REQUEST may skip only so many gaps: smaller ones can still use them. */
enum { SMALL_REQUEST = 256, MAX_SKIPS = 8 };

struct young young;

static struct {
	struct region *region; /* being filled, from its top */
	uintptr_t gap_end;
	struct region *next_reused; /* where to look for more with residents, or NULL */
} eden;

static struct {
	struct spinlock lock;
	struct region *region;
} survivor;

/* Bumps the region's top, and leaves an empty buffer at the old one. */
static struct range hand_out(struct region *region, uintptr_t end, size_t most)
{
	struct range taken = { region->top, region->top + min_size(most, end - region->top) };

	*header_at(taken.start) = 0;
	bitmap_set_atomic(heap.starts, granule_of(taken.start));
	region->top = taken.end;
	return taken;
}

/* The gap at the region's top ends at the next resident. */
static void find_gap_end(void)
{
	size_t end = region_granules(eden.region).end;

	eden.gap_end = object_at(bitmap_next_set(heap.starts, granule_of(eden.region->top), end)) -
		       HEADER_SIZE;
}

/* Regions with residents have no top until allocation reaches them. */
static struct region *next_region_with_residents(void)
{
	while (eden.next_reused &&
	       (eden.next_reused = region_next(eden.next_reused, KIND(REGION_EDEN))) &&
	       eden.next_reused->top)
		eden.next_reused++;
	return eden.next_reused;
}

static bool begin_next_region(void)
{
	/* Under stress, the poison around residents should last. */
	bool prefer_fresh = options.stress && regions_bytes_of(KIND(REGION_EDEN)) < young.eden_size;
	struct region *region = prefer_fresh ? region_take(REGION_EDEN, 0) : NULL;

	if (!region)
		region = next_region_with_residents();
	if (!region)
		region = region_take(REGION_EDEN, 0);
	eden.region = region;
	if (!region)
		return false;
	region->top = region_cells(region).start;
	find_gap_end();
	return true;
}

static bool begin_next_gap(void)
{
	struct region *region = eden.region;

	if (!region)
		return begin_next_region();
	/* A walk from the last object must not run into what is left of this gap. */
	if (region->top < eden.gap_end)
		*header_at(region->top) = 0;
	young.eden_used += eden.gap_end - region->top;
	region->top = eden.gap_end;
	while (region->top == eden.gap_end) {
		if (region->top == region_cells(region).end)
			return begin_next_region();
		region->top += header_cell_size(*header_at(region->top));
		find_gap_end();
	}
	return true;
}

enum eden_result eden_take(size_t least, size_t most, bool insist, struct range *taken)
{
	/* Every collection traces the residents, so allocate more than their size in between. */
	size_t budget = max_size(young.eden_size, young.resident_bytes * 5 / 2);

	for (size_t skips = 0; insist || young.eden_used < budget; skips++) {
		if (eden.region && eden.gap_end - eden.region->top >= least) {
			*taken = hand_out(eden.region, eden.gap_end, most);
			young.eden_used += range_size(*taken);
			return EDEN_TAKEN;
		}
		if (skips >= MAX_SKIPS && least > SMALL_REQUEST && !insist)
			return EDEN_TOO_BROKEN;
		if (!begin_next_gap())
			return EDEN_NO_REGION;
	}
	return EDEN_USED_UP;
}

static bool survivor_has_room(size_t size)
{
	if (young.survivor_used + size > young.survivor_limit)
		return false;
	if (survivor.region && region_cells(survivor.region).end - survivor.region->top >= size)
		return true;

	struct region *region = region_take(REGION_SURVIVOR, 0);

	if (!region)
		return false;
	region->top = region_cells(region).start;
	survivor.region = region;
	return true;
}

struct range survivor_take(size_t least, size_t most)
{
	struct range taken = { 0 };

	spin_lock(&survivor.lock);
	if (survivor_has_room(least)) {
		size_t left = align_down(young.survivor_limit - young.survivor_used, GRANULE);

		taken = hand_out(survivor.region, region_cells(survivor.region).end,
				 min_size(most, left));
		young.survivor_used += range_size(taken);
	}
	spin_unlock(&survivor.lock);
	return taken;
}

void survivor_commit(struct range taken, uintptr_t top)
{
	if (top == taken.end)
		return;
	*header_at(top) = 0;
	spin_lock(&survivor.lock);
	young.survivor_used -= taken.end - top;
	if (survivor.region->top == taken.end)
		survivor.region->top = top;
	spin_unlock(&survivor.lock);
}

void young_begin_collection(void)
{
	eden = (typeof(eden)){ .next_reused = heap.regions };
	survivor.region = NULL;
	young.eden_used = young.survivor_used = young.resident_bytes = 0;
	young.survivor_index ^= 1;
}

uintptr_t young_next_start(const struct region *region, uintptr_t cell)
{
	for_each_set_bit(granule, heap.starts, granule_of(cell), region_granules(region).end)
		if (*header_of(object_at(granule)))
			return object_at(granule);
	return 0;
}

void eden_adopt(struct region *region)
{
	region_convert(region, REGION_EDEN);
	region->top = 0;
	__atomic_fetch_add(&young.resident_bytes, region->live, __ATOMIC_RELAXED);
	__atomic_fetch_add(&young.eden_used, region->live, __ATOMIC_RELAXED);
	if (options.stress)
		for_each_gap(gap, region, GRANULE)
			poison(gap);
}

void eden_disown(struct region *region)
{
	region_convert(region, REGION_OLD);
	young.resident_bytes -= region->live;
	young.eden_used -= region->live;
}
