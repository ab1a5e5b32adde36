// SPDX-License-Identifier: MIT
#include "verify/census.h"
#include "concurrent/marker.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "weak/references.h"

#include <stdio.h>

struct census census;
static uint64_t *deferred; /* the granules of slots that the concurrent marker has yet to visit */

uint64_t *census_set_new(void)
{
	uint64_t *set = set_open();

	if (!set)
		fatal("verify: no memory for a bitmap");
	return set;
}

void census_each(const uint64_t *set, object_visitor *visit, void *argument)
{
	for_each_region(region, USED_KINDS & ~KIND(REGION_LARGE_TAIL)) {
		struct range range = region_range(region);

		for_each_set_bit(bit, set, set_bit_of(range.start), set_bit_of(range.end))
			visit(set_object_at(bit), argument);
	}
}

void census_fault(uintptr_t object, const char *what)
{
	uint64_t header = object_model->header(object);
	const struct pgc_type *type = type_table[header_type_index(header)];

	fatal("verify, %s collection %u: object %#lx (type %.60s, header %#lx): %s", census.when,
	      heap.collections, object, type ? type->name : "none", header, what);
}

bool census_has_object(uintptr_t address)
{
	return range_contains(heap_range(), address) &&
	       set_object_at(set_bit_of(address)) == address && set_has(census.objects, address);
}

/* No slot lies on two cards. */
static struct range first_byte(uintptr_t slot)
{
	return (struct range){ slot, slot + 1 };
}

static bool is_pending(const struct card_reader *reader, uintptr_t slot)
{
	return cards_are_recorded(reader) && (cards_count_noted(reader, first_byte(slot)) ||
					      cards_any_queued(reader, first_byte(slot)));
}

/* What is wrong with an old slot whose card is not remembered, or NULL. */
static const char *missing_card(uintptr_t object, uintptr_t slot, uintptr_t target)
{
	if (object_model->is_young(target))
		return is_pending(&closed_cards, slot) ? NULL : "is young, but the card is clean";
	if (is_pending(&cycle_cards, slot))
		return NULL;
	if (heap.stage != STAGE_WHITENS && is_white(heap_range(), target) &&
	    !is_white(heap_range(), object) && !bitmap_test(deferred, set_bit_of(slot)))
		return "is unmarked under a marked object, but the card is clean";
	if (region_of(target)->group & ~heap.groups[(slot - heap.base) / OS_PAGE_SIZE])
		return "is in a candidate, but not in its remembered set";
	return NULL;
}

static const char *slot_fault(uintptr_t object, uintptr_t slot, uintptr_t target)
{
	if (!census_has_object(target))
		return "is not the start of an object";
	/* An eager-reclaim candidate counts as young, but has cards. */
	if ((object_model->is_young(object) && !region_of(object)->is_reclaim_candidate) ||
	    cards_count_noted(&young_cards, first_byte(slot)))
		return NULL;
	/* A thread that is stopped between PGC_STORE's store and its mark pins both. */
	if (!(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_PLAIN_STORES) &&
	    set_has(census.roots, object) && set_has(census.roots, target))
		return NULL;
	return missing_card(object, slot, target);
}

/* A narrow slot beside a small integer may look so too, but then it holds an object or NULL. */
static bool holds_plain_pointer(uintptr_t slot)
{
	uintptr_t value = slot_load(slot, SLOT_NARROW);

	return !(slot % SLOT_WIDE) && value && !census_has_object(value) &&
	       census_has_object(slot_load(slot, SLOT_WIDE));
}

static void check_slot(uintptr_t slot, enum slot_width width, void *holder)
{
	uintptr_t object = *(uintptr_t *)holder, value = slot_load(slot, width),
		  target = address_of(value);
	const char *fault =
		points_into(heap_range(), value) ? slot_fault(object, slot, target) : NULL;
	char what[128];

	if (width == SLOT_NARROW && holds_plain_pointer(slot)) {
		target = slot_load(slot, SLOT_WIDE);
		fault = "is a plain pointer, but the slot is narrow";
	}
	if (!fault)
		return;
	snprintf(what, sizeof(what), "%#lx, at offset %lu, %s", target, slot - object, fault);
	census_fault(object, what);
}

static void check_reference(uintptr_t object)
{
	const struct pgc_ref *ref = ref_at(object);
	uintptr_t value = ref_value_object(ref);

	/* It may be off the list already. */
	if (heap.stage == STAGE_CLEARS && is_white(heap_range(), object))
		return;
	if (ref->referent && !census_has_object(ref->referent))
		census_fault(object, "its referent is gone, but it was not cleared");
	if (ref->referent && value && !census_has_object(value))
		census_fault(object, "its key is alive, but its value is not");
}

static void check_object(uintptr_t object, void *unused)
{
	uint64_t header = object_model->header(object);

	(void)unused;
	if (header & HEADER_AMBIGUOUS)
		return;
	if (header_type_index(header) == TYPE_REF)
		check_reference(object);
	/* This goes by the type, where tracing goes by the header's summary of it. */
	each_slot_of(object, SIZE_MAX, check_slot, &object);
}

void census_check_slots(void)
{
	size_t count;
	const uintptr_t *slots = marker_deferred_slots(&count);

	deferred = census_set_new();
	for (size_t i = 0; i < count; i++)
		bitmap_set(deferred, set_bit_of(slots[i]));
	census_each(census.objects, check_object, NULL);
	heap_table_close(deferred);
}
