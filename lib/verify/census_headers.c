// SPDX-License-Identifier: MIT
/* What the verifier checks only of objects with headers. */
#include "heap/regions.h"
#include "verify/census.h"

/* Returns the end of the object's cell. */
static uintptr_t add_object(struct census *census, const struct region *region, uintptr_t object)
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
		census_fault(census, object, "its header is damaged; was the one before overrun?");
	if (header_has_pointers(header) && region->holds & HOLDS_NO_POINTERS)
		census_fault(census, object, "it has pointers, in a region without cards");
	bitmap_set(census->objects, granule_of(object));
	census->object_count++;
	return object + object_size(object, header);
}

static void add_small_objects(struct census *census, const struct region *region)
{
	struct range granules = region_granules(region);
	bool is_young = region_is(region, YOUNG_KINDS);
	uintptr_t end = 0;

	for_each_set_bit(granule, heap.starts, granules.start, granules.end) {
		uintptr_t object = object_at(granule);

		if (bitmap_test(census->objects, granule) || (is_young && !*header_of(object)))
			continue;
		if (object < end)
			census_fault(census, object, "it starts inside another object");
		end = add_object(census, region, object);
		while (is_young && end < region->top && *heap_word(end))
			end = add_object(census, region, end + HEADER_SIZE);
	}
}

static void take(struct census *census)
{
	census->object_count = 0;
	for_each_region(region, USED_KINDS) {
		struct range granules = region_granules(region);

		if (region->collected || region->has_pins || region->vacated || region->filled ||
		    region->becomes_eden || region->has_overflow ||
		    bitmap_next_set(heap.marks, granules.start, granules.end) != granules.end)
			fatal("verify, %s collection %u: region %#lx keeps a collection's state",
			      census->when, heap.collections, region_range(region).start);
		if (region->kind == REGION_LARGE)
			add_object(census, region, large_object_of(region));
		else if (region->kind != REGION_LARGE_TAIL)
			add_small_objects(census, region);
	}
}

static void add_root_if_overlapping(struct census *census, uintptr_t object, struct range range)
{
	if (object - HEADER_SIZE >= range.end ||
	    !bitmap_test(census->objects, granule_of(object)) ||
	    bitmap_test(census->roots, granule_of(object)) ||
	    object + object_size(object, *header_of(object)) <= range.start)
		return;
	bitmap_set(census->roots, granule_of(object));
}

static void add_roots_in_region(struct census *census, const struct region *region,
				struct range range)
{
	struct range granules = region_granules(region);
	size_t first = max_size(granule_of(range.start), granules.start);
	size_t end = min_size(granule_of(range.end) + 1, granules.end);
	size_t before = bitmap_last_set(census->objects, granules.start, first);

	for_each_set_bit(granule, census->objects, before, end)
		add_root_if_overlapping(census, object_at(granule), range);
}

static void add_roots(struct census *census, struct range range, bool is_inferred)
{
	(void)is_inferred;
	range.start = max_size(range.start, heap_range().start);
	range.end = min_size(range.end, heap_range().end);
	for (uintptr_t at = range.start; at < range.end; at = region_range(region_of(at)).end) {
		const struct region *region = region_of(at);

		if (region_is(region, LARGE_KINDS))
			add_root_if_overlapping(census, large_object_of(region), range);
		else if (region_is(region, USED_KINDS))
			add_roots_in_region(census, region, range);
	}
}

const struct census_layout census_of_headers = { .moves = true,
						 .take = take,
						 .add_roots = add_roots };
