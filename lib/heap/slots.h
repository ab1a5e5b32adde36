/* SPDX-License-Identifier: MIT */
/*
 * Pointer slots: what one holds, and where an object has them. Nothing else knows a slot's bits.
 *
 * A slot is named by its address. Its value is an object's address, perhaps with a tag in the high
 * bits; or else odd, or outside the heap. A load or store is atomic, and orders nothing. A store
 * sets no card.
 */
#pragma once
#include "heap/object.h"

static force_inline uintptr_t slot_load(uintptr_t slot)
{
	return READ_ONCE(*(uintptr_t *)heap_memory(slot));
}

static force_inline void slot_store(uintptr_t slot, uintptr_t value)
{
	WRITE_ONCE(*(uintptr_t *)heap_memory(slot), value);
}

/* By its index in an object. The compiler makes better code of this than of a sum. */
static force_inline uintptr_t slot_load_at(uintptr_t object, size_t index)
{
	return READ_ONCE(((uintptr_t *)heap_memory(object))[index]);
}

/* The same for what may be no slot yet: it may lie in a hole that another worker is filling. */
static inline reads_any_memory uintptr_t slot_peek_at(uintptr_t start, size_t index)
{
	return READ_ONCE(((uintptr_t *)heap_memory(start))[index]);
}

/* A bit for each of so many words that, as a slot, would point into `wanted`; see os/filter.h. */
static force_inline uint64_t slots_filter(uintptr_t start, size_t count, struct range wanted)
{
	return heap.filter(heap_memory(start), count, wanted);
}

/* A slot's value without the tag. */
static force_inline uintptr_t slot_target(uintptr_t slot)
{
	return address_of(slot_load(slot));
}

static inline struct range slot_range(uintptr_t slot)
{
	return (struct range){ slot, slot + SLOT_SIZE };
}

/* The walks below are inlined, with the visitor, into each caller. */
typedef void slot_visitor(uintptr_t slot, void *argument);

/* Beside the program a union may be half changed, so the marker takes every word for a slot. */
static force_inline void each_chosen_word(const struct layout *layout, uintptr_t start,
					  struct range part, slot_visitor *visit, void *argument)
{
	for (uintptr_t word = max_size(start, part.start); word + SLOT_SIZE <= part.end;
	     word += SLOT_SIZE)
		if (points_into(heap_range(), slot_load(word)) &&
		    (!heap.is_paused || layout->is_pointer(heap_memory(start), heap_memory(word))))
			visit(word, argument);
}

static force_inline void layout_each_slot(const struct layout *layout, uintptr_t start,
					  struct range part, slot_visitor *visit, void *argument)
{
	size_t first = 0;

	if (unlikely(layout->is_pointer)) {
		part.end = min_size(part.end, start + layout->size);
		each_chosen_word(layout, start, part, visit, argument);
		return;
	}
	for (size_t end = part.start > start ? layout->slot_count : 0; first < end;) {
		size_t middle = (first + end) / 2;

		if (start + layout->slots[middle] < part.start)
			first = middle + 1;
		else
			end = middle;
	}
	for (size_t i = first; i < layout->slot_count && start + layout->slots[i] < part.end; i++)
		visit(start + layout->slots[i], argument);
}

/* The slots in a word-aligned part of the object. Only HEADER_OWNED needs to know its `end`. */
static force_inline void each_slot_in(uintptr_t object, uintptr_t end, uint64_t header,
				      struct range part, slot_visitor *visit, void *argument)
{
	if (header & HEADER_POINTERS) {
		for (uintptr_t slot = part.start; slot < part.end; slot += SLOT_SIZE)
			visit(slot, argument);
		return;
	}
	if (!header_has_pointers(header))
		return;

	const struct pgc_type *type = type_table[header_type_index(header)];
	const struct layout *element = &type->fields;
	uintptr_t start = object;

	if (header & HEADER_OWNED) {
		uintptr_t owner = end - SLOT_SIZE;

		if (range_contains(part, owner))
			visit(owner, argument);
		part.end = min_size(part.end, owner);
	}
	if (type->asks_about_tail) {
		each_chosen_word(&type->fields, object, part, visit, argument);
		return;
	}
	if (!(header & HEADER_ARRAY)) {
		layout_each_slot(&type->fields, object, part, visit, argument);
		element = &type->tail;
		start += type->fields.size;
	}
	if (!layout_has_slots(element))
		return;
	if (part.start > start)
		start += (part.start - start) / element->size * element->size;
	for (; start < part.end; start += element->size)
		layout_each_slot(element, start, part, visit, argument);
}

static force_inline void note_found(uintptr_t slot, void *found)
{
	(void)slot;
	*(bool *)found = true;
}

/* Whether an aligned address in the object is that of a slot. */
static force_inline bool is_slot_of(uintptr_t object, uintptr_t end, uint64_t header,
				    uintptr_t address)
{
	bool found = false;

	each_slot_in(object, end, header, slot_range(address), note_found, &found);
	return found;
}

/* The rest of this file is for objects that have headers. */
static force_inline void object_each_slot_in(uintptr_t object, uint64_t header, struct range part,
					     slot_visitor *visit, void *argument)
{
	each_slot_in(object, header & HEADER_OWNED ? object + object_size(object, header) : 0,
		     header, part, visit, argument);
}

/* Whether the header alone lists the slots. */
static inline bool header_lists_slots(uint64_t header)
{
	return !(header & (HEADER_POINTERS | HEADER_LAYOUT));
}

static force_inline bool object_has_slot(struct range object, uint64_t header, uintptr_t address)
{
	size_t index = (address - object.start) / SLOT_SIZE;

	if (!header_lists_slots(header))
		return is_slot_of(object.start, object.end, header, address);
	return index < HEADER_SLOT_WORDS && header >> (HEADER_SLOTS_SHIFT + index) & 1;
}

/* Whether a function of the program decides on some of its slots. */
static inline bool header_asks_program(uint64_t header)
{
	const struct pgc_type *type =
		header & HEADER_LAYOUT ? type_table[header_type_index(header)] : NULL;

	return type && (type->fields.is_pointer || type->tail.is_pointer);
}

/* Last slot first, so that a stack gives them back in the order of the fields. */
static force_inline void header_each_slot(uintptr_t object, uint64_t header, slot_visitor *visit,
					  void *argument)
{
	for (uint64_t words = header >> HEADER_SLOTS_SHIFT; words;) {
		unsigned int word = floor_log2(words);

		words ^= UINT64_C(1) << word;
		visit(object + word * SLOT_SIZE, argument);
	}
}

static force_inline void object_each_slot(uintptr_t object, uint64_t header, slot_visitor *visit,
					  void *argument)
{
	if (likely(header_lists_slots(header)))
		header_each_slot(object, header, visit, argument);
	else
		object_each_slot_in(object, header, object_range(object, header), visit, argument);
}
