// SPDX-License-Identifier: MIT
#include "verify/census.h"
#include "heap/cards.h"
#include "heap/reference.h"
#include "heap/regions.h"
#include "os/os.h"
#include "concurrent/marker.h"

#include <stdio.h>

uint64_t *census_bitmap_new(void)
{
	uint64_t *bitmap = heap_table_open(1, GRANULE);

	if (!bitmap)
		fatal("verify: no memory for a bitmap");
	return bitmap;
}

void census_bitmap_free(uint64_t *bitmap)
{
	heap_table_close(bitmap);
}

void *census_make_room(void *array, size_t element, size_t count, size_t *capacity)
{
	if (count < *capacity)
		return array;
	*capacity = max_size(2 * count, 1024);
	array = os_remap(array, count * element, *capacity * element);
	if (!array)
		fatal("verify: no memory for a list");
	return array;
}

void census_each(const uint64_t *bitmap, void (*visit)(uintptr_t, void *), void *argument)
{
	for_each_region(region, USED_KINDS & ~KIND(REGION_LARGE_TAIL)) {
		struct range granules = region_granules(region);

		for_each_set_bit(granule, bitmap, granules.start, granules.end)
			visit(object_at(granule), argument);
	}
}

void census_fault(const struct census *census, uintptr_t object, const char *what)
{
	uint64_t header = object_model->header(object);
	const struct pgc_type *type = type_table[header_type_index(header)];

	fatal("verify, %s collection %u: object %#lx (type %.60s, header %#lx): %s", census->when,
	      heap.collections, object, type ? type->name : "none", header, what);
}

void census_each_slot(uintptr_t object, size_t most_bytes, slot_visitor *visit, void *argument)
{
	size_t size = object_model->size(object);

	each_slot_in(object, object + size, object_model->header(object),
		     (struct range){ object, object + min_size(size, most_bytes) }, visit,
		     argument);
}

bool census_has_object(const struct census *census, uintptr_t address)
{
	return range_contains(heap_range(), address) && !(address % GRANULE) &&
	       bitmap_test(census->objects, granule_of(address));
}

struct slot_check {
	const struct census *census;
	uintptr_t object;
};

/* What is wrong with an old slot whose card is not remembered, or NULL. */
static const char *missing_card(const struct slot_check *check, uintptr_t slot, uintptr_t target)
{
	const struct region *region = region_of(target);

	if (object_model->is_young(target))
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

	if (!census_has_object(census, target))
		return "is not the start of an object";
	/* A large object on probation has cards. */
	if ((object_model->is_young(check->object) &&
	     !region_of(check->object)->is_reclaim_candidate) ||
	    bitmap_test(cards.remembered, card_of(slot)))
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

	/* It may be off the list already. */
	if (heap.stage == STAGE_CLEARS && is_white(heap_range(), object))
		return;
	if (ref->referent && !census_has_object(census, ref->referent))
		census_fault(census, object, "its referent is gone, but it was not cleared");
	if (ref->referent && ref->kind == REF_EPHEMERON && points_into(heap_range(), ref->value) &&
	    !census_has_object(census, address_of(ref->value)))
		census_fault(census, object, "its key is alive, but its value is not");
}

static void check_object(uintptr_t object, void *census)
{
	struct slot_check check = { census, object };
	uint64_t header = object_model->header(object);

	if (header & HEADER_AMBIGUOUS)
		return;
	if (header_type_index(header) == TYPE_REF)
		check_reference(census, object);
	/* This goes by the type, where tracing goes by the header's summary of it. */
	census_each_slot(object, SIZE_MAX, check_slot, &check);
}

void census_check_slots(struct census *census)
{
	size_t count;
	const uintptr_t *slots = marker_deferred_slots(&count);

	census->shelved = census_bitmap_new();
	for (size_t i = 0; i < count; i++)
		bitmap_set(census->shelved, granule_of(slots[i]));
	census_each(census->objects, check_object, census);
	census_bitmap_free(census->shelved);
}
