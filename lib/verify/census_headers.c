// SPDX-License-Identifier: MIT
/* What the verifier checks only of objects with headers. */
#include "heap/regions.h"
#include "verify/census.h"

/* Returns the end of the object's cell. */
static uintptr_t add_object(const struct region *region, uintptr_t object)
{
	uint64_t header = *header_of(object);
	size_t type = header_type_index(header);
	bool is_large = region->kind == REGION_LARGE;

	if (heap.stage == STAGE_REMOVES && is_white(heap_range(), object))
		return object + object_size(object, header);
	if (header & (HEADER_FORWARDED | HEADER_KEPT | HEADER_UNREACHED) ||
	    (type && !type_table[type]) || (header & HEADER_LAYOUT && !type) ||
	    is_large != !header_cell_size(header) ||
	    (!is_large && object + object_size(object, header) > region_cells(region).end))
		census_fault(object, "its header is damaged; was the one before overrun?");
	if (header_has_pointers(header) && region->holds & HOLDS_NO_POINTERS)
		census_fault(object, "it has pointers, in a region without cards");
	set_add(census.objects, object);
	return object + object_size(object, header);
}

static void add_small_objects(const struct region *region)
{
	struct range granules = region_granules(region);
	bool is_young = region_is(region, YOUNG_KINDS);
	uintptr_t end = 0;

	for_each_set_bit(granule, heap.starts, granules.start, granules.end) {
		uintptr_t object = object_at(granule);

		if (bitmap_test(census.objects, granule) || (is_young && !*header_of(object)))
			continue;
		if (object < end)
			census_fault(object, "it starts inside another object");
		end = add_object(region, object);
		while (is_young && end < region->top && *header_at(end))
			end = add_object(region, end + HEADER_SIZE);
	}
}

static void take(bool is_after)
{
	(void)is_after;
	for_each_region(region, USED_KINDS) {
		struct range granules = region_granules(region);

		if (region->collected || region->has_pins || region->vacated || region->filled ||
		    region->becomes_eden || region->has_overflow ||
		    bitmap_next_set(heap.marks, granules.start, granules.end) != granules.end)
			fatal("verify, %s collection %u: region %#lx keeps a collection's state",
			      census.when, heap.collections, region_range(region).start);
		if (region->kind == REGION_LARGE)
			add_object(region, large_object_of(region));
		else if (region->kind != REGION_LARGE_TAIL)
			add_small_objects(region);
	}
}

/* By the census alone, since the collector pins by objects_overlapping. */
static void add_roots(struct range range, bool is_inferred)
{
	(void)is_inferred;
	range = range_overlap(range, heap_range());
	if (range.start >= range.end)
		return;

	const struct region *region = region_of(range.start);
	size_t first = granule_of(range.start);
	size_t end = min_size(granule_of(range.end - 1) + 1, granule_of(heap_range().end));
	size_t region_start = region_granules(region).start;
	uintptr_t before = region_is(region, LARGE_KINDS) ?
				   large_object_of(region) :
				   object_at(bitmap_last_set(census.objects, region_start, first));

	/* One object may reach into the range from before it. The others start in it. */
	if (before < object_at(first) && set_has(census.objects, before) &&
	    before + object_model->size(before) > range.start)
		set_add(census.roots, before);
	for_each_set_bit(granule, census.objects, first, end)
		bitmap_set(census.roots, granule);
}

const struct census_layout census_of_headers = { .take = take, .add_roots = add_roots };
