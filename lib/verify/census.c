// SPDX-License-Identifier: MIT
#include "verify/census.h"
#include "heap/cards.h"
#include "heap/reference.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "os/os.h"
#include "trace/marker.h"

#include <stdio.h>

uint64_t *census_bitmap_new(void)
{
	uint64_t *bitmap = os_map(bitmap_bytes(heap.reserved / GRANULE + 1));

	if (!bitmap)
		fatal("verify: no memory for a bitmap");
	return bitmap;
}

void census_bitmap_free(uint64_t *bitmap)
{
	os_unmap(bitmap, bitmap_bytes(heap.reserved / GRANULE + 1));
}

void census_each(const uint64_t *bitmap, void (*visit)(uintptr_t, void *), void *argument)
{
	for_each_region(region, USED_KINDS & ~KIND(REGION_LARGE_TAIL)) {
		struct range granules = region_granules(region);

		for_each_set_bit(granule, bitmap, granules.start, granules.end)
			visit(object_at(granule), argument);
	}
}

__attribute__((noreturn)) static void census_fault(const struct census *census, uintptr_t object,
						   const char *what)
{
	uint64_t header = *header_of(object);
	const struct pgc_type *type = type_table[header_type_index(header)];

	fatal("verify, %s collection %u: object %#lx (type %.60s, header %#lx): %s", census->when,
	      heap.collections, object, type ? type->name : "none", header, what);
}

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

void census_take(struct census *census)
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

static bool is_object(const struct census *census, uintptr_t address)
{
	return !(address % GRANULE) && bitmap_test(census->objects, granule_of(address));
}

struct slot_check {
	const struct census *census;
	uintptr_t object;
};

/* What is wrong with an old slot whose card is not remembered, or NULL. */
static const char *missing_card(const struct slot_check *check, uintptr_t slot, uintptr_t target)
{
	const struct region *region = region_of(target);

	if (region_is(region, YOUNG_KINDS) || region->on_probation)
		return "is young, but the card is clean";
	if (cards.recording && (bitmap_test(cards.changed, card_of(slot)) ||
				bitmap_test(cards.pending, card_of(slot))))
		return NULL;
	if (heap.stage != STAGE_WHITENS && is_white(heap_range(), target) &&
	    !is_white(heap_range(), check->object) &&
	    !bitmap_test(check->census->shelved, granule_of(slot)))
		return "is unmarked under a marked object, but the card is clean";
	if (region->group & ~heap.groups[(slot - heap.base) / OS_PAGE_SIZE])
		return "is in a candidate, but not in its remembered set";
	return NULL;
}

static const char *slot_fault(const struct slot_check *check, uintptr_t slot, uintptr_t target)
{
	const struct census *census = check->census;

	if (!is_object(census, target))
		return "is not the start of an object";
	if (region_is(region_of(slot), YOUNG_KINDS) || bitmap_test(cards.remembered, card_of(slot)))
		return NULL;

	const char *fault = missing_card(check, slot, target);

	/* A thread that is stopped between PGC_STORE's store and its mark pins both. */
	if (!(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_PLAIN_STORES) &&
	    bitmap_test(census->roots, granule_of(check->object)) &&
	    bitmap_test(census->roots, granule_of(target)))
		return NULL;
	return fault;
}

static void check_slot(uintptr_t slot, void *argument)
{
	const struct slot_check *check = argument;
	uintptr_t value = *heap_word(slot), target = address_of(value);
	const char *fault =
		points_into(heap_range(), value) ? slot_fault(check, slot, target) : NULL;
	char what[128];

	if (!fault)
		return;
	snprintf(what, sizeof(what), "%#lx, at offset %lu, %s", target, slot - check->object,
		 fault);
	census_fault(check->census, check->object, what);
}

static void check_reference(const struct census *census, uintptr_t object)
{
	const struct pgc_ref *ref = (const struct pgc_ref *)heap_word(object);

	/* It may be off the roll already. */
	if (heap.stage == STAGE_CLEARS && is_white(heap_range(), object))
		return;
	if (ref->referent && !is_object(census, ref->referent))
		census_fault(census, object, "its referent is gone, but it was not cleared");
	if (ref->referent && ref->kind == REF_EPHEMERON && points_into(heap_range(), ref->value) &&
	    !is_object(census, address_of(ref->value)))
		census_fault(census, object, "its key is alive, but its value is not");
}

static void check_object(uintptr_t object, void *census)
{
	struct slot_check check = { census, object };
	uint64_t header = *header_of(object);

	if (header & HEADER_AMBIGUOUS)
		return;
	if (header_type_index(header) == TYPE_REF)
		check_reference(census, object);
	/* This goes by the type, where tracing goes by the header's summary of it. */
	object_each_slot_in(object, header,
			    (struct range){ object, object + object_size(object, header) },
			    check_slot, &check);
}

void census_check_slots(struct census *census)
{
	size_t count;
	const uintptr_t *slots = marker_shelved_slots(&count);

	census->shelved = census_bitmap_new();
	for (size_t i = 0; i < count; i++)
		bitmap_set(census->shelved, granule_of(slots[i]));
	census_each(census->objects, check_object, census);
	census_bitmap_free(census->shelved);
}
