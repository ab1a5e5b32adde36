/* SPDX-License-Identifier: MIT */
/*
 * Pointer slots: what one holds, and where an object has them. Nothing else knows a slot's bits.
 *
 * A slot is named by its address and its width, which is the same for all slots of an object. The
 * value of a wide one is an object's address, perhaps with a tag in the high bits; or else odd, or
 * outside the heap. That of a narrow one is an object's address, or outside the heap. A load or
 * store is atomic, and orders nothing. A store sets no card.
 *
 * Where the width is a constant, nothing is left of the code for the other.
 */
#pragma once
#include "heap/object.h"

_Static_assert(PGC_NARROW_UNIT == 1 << NARROW_SHIFT, "programs and the library agree on a slot");

/* The same memory is also read and copied in words. */
typedef uint32_t __attribute__((may_alias)) narrow_bits;

static force_inline uintptr_t narrow_decode(uint32_t bits)
{
	return (uintptr_t)bits << NARROW_SHIFT;
}

static force_inline uint32_t narrow_encode(uintptr_t address)
{
	return address >> NARROW_SHIFT;
}

/* By its index in an object. The compiler makes better code of this than of a sum. */
static force_inline uintptr_t slot_load_at(uintptr_t object, enum slot_width width, size_t index)
{
	if (width == SLOT_NARROW)
		return narrow_decode(READ_ONCE(((narrow_bits *)heap_memory(object))[index]));
	return READ_ONCE(((uintptr_t *)heap_memory(object))[index]);
}

static force_inline uintptr_t slot_load(uintptr_t slot, enum slot_width width)
{
	return slot_load_at(slot, width, 0);
}

static force_inline void slot_store(uintptr_t slot, enum slot_width width, uintptr_t value)
{
	if (width == SLOT_NARROW)
		WRITE_ONCE(*(narrow_bits *)heap_memory(slot), narrow_encode(value));
	else
		WRITE_ONCE(*(uintptr_t *)heap_memory(slot), value);
}

/* A load of what may be no slot yet: it may lie in a hole that another worker is filling. */
static inline reads_any_memory uintptr_t slot_peek_at(uintptr_t start, enum slot_width width,
						      size_t index)
{
	if (width == SLOT_NARROW)
		return narrow_decode(READ_ONCE(((narrow_bits *)heap_memory(start))[index]));
	return READ_ONCE(((uintptr_t *)heap_memory(start))[index]);
}

/* A bit for each of so many words that, as a slot, would point into `wanted`; see os/filter.h. */
static force_inline uint64_t slots_filter(uintptr_t start, enum slot_width width, size_t count,
					  struct range wanted)
{
	if (width == SLOT_NARROW)
		return heap.narrow_filter(heap_memory(start), count, wanted);
	return heap.filter(heap_memory(start), count, wanted);
}

/* A slot's value without the tag. */
static force_inline uintptr_t slot_target(uintptr_t slot, enum slot_width width)
{
	return address_of(slot_load(slot, width));
}

static inline struct range slot_range(uintptr_t slot, enum slot_width width)
{
	return (struct range){ slot, slot + width };
}

/* For stacks and lists, a slot is packed with its width in one word. A wide one is its address. */
#define PACKED_NARROW ((uintptr_t)2)

static force_inline uintptr_t slot_pack(uintptr_t slot, enum slot_width width)
{
	return width == SLOT_NARROW ? slot | PACKED_NARROW : slot;
}

static force_inline uintptr_t packed_slot(uintptr_t packed)
{
	return packed & ~PACKED_NARROW;
}

static force_inline enum slot_width packed_width(uintptr_t packed)
{
	return packed & PACKED_NARROW ? SLOT_NARROW : SLOT_WIDE;
}

/* The walks below are inlined, with the visitor, into each caller. */
typedef void slot_visitor(uintptr_t slot, enum slot_width width, void *argument);

/* Beside the program a union may be half changed, so the marker takes every word for a slot. */
static force_inline void each_chosen_word(const struct layout *layout, enum slot_width width,
					  uintptr_t start, struct range part, slot_visitor *visit,
					  void *argument)
{
	for (uintptr_t word = max_size(start, part.start); word + width <= part.end; word += width)
		if (points_into(heap_range(), slot_load(word, width)) &&
		    (!heap.is_paused || layout->is_pointer(heap_memory(start), heap_memory(word))))
			visit(word, width, argument);
}

static force_inline void layout_each_slot(const struct layout *layout, enum slot_width width,
					  uintptr_t start, struct range part, slot_visitor *visit,
					  void *argument)
{
	size_t first = 0;

	if (unlikely(layout->is_pointer)) {
		part.end = min_size(part.end, start + layout->size);
		each_chosen_word(layout, width, start, part, visit, argument);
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
		visit(start + layout->slots[i], width, argument);
}

/* As each_slot_in, for a caller that has looked at the width. */
static force_inline void each_slot_of_width(uintptr_t object, uintptr_t end, uint64_t header,
					    enum slot_width width, struct range part,
					    slot_visitor *visit, void *argument)
{
	if (header & HEADER_POINTERS) {
		for (uintptr_t slot = part.start; slot < part.end; slot += width)
			visit(slot, width, argument);
		return;
	}
	if (!header_has_pointers(header))
		return;

	const struct pgc_type *type = type_table[header_type_index(header)];
	const struct layout *element = &type->fields;
	uintptr_t start = object;

	if (header & HEADER_OWNED) {
		uintptr_t owner = end - width;

		if (range_contains(part, owner))
			visit(owner, width, argument);
		part.end = min_size(part.end, owner);
	}
	if (type->asks_about_tail) {
		each_chosen_word(&type->fields, width, object, part, visit, argument);
		return;
	}
	if (!(header & HEADER_ARRAY)) {
		layout_each_slot(&type->fields, width, object, part, visit, argument);
		element = &type->tail;
		start += type->fields.size;
	}
	if (!layout_has_slots(element))
		return;
	if (part.start > start)
		start += (part.start - start) / element->size * element->size;
	for (; start < part.end; start += element->size)
		layout_each_slot(element, width, start, part, visit, argument);
}

/* In a narrow heap, the words of an untyped object count in both widths. */
static force_inline bool header_has_width(uint64_t header, enum slot_width width)
{
	if (width == SLOT_WIDE)
		return !(header & HEADER_NARROW);
	return unlikely(header & (HEADER_NARROW | HEADER_AMBIGUOUS)) && heap.is_narrow;
}

/* The slots in a word-aligned part of the object. Only HEADER_OWNED needs to know its `end`. */
static force_inline void each_slot_in(uintptr_t object, uintptr_t end, uint64_t header,
				      struct range part, slot_visitor *visit, void *argument)
{
	if (header_has_width(header, SLOT_NARROW))
		each_slot_of_width(object, end, header, SLOT_NARROW, part, visit, argument);
	if (header_has_width(header, SLOT_WIDE))
		each_slot_of_width(object, end, header, SLOT_WIDE, part, visit, argument);
}

static force_inline void note_found(uintptr_t slot, enum slot_width width, void *found)
{
	(void)slot;
	(void)width;
	*(bool *)found = true;
}

/* Whether an aligned address in the object is that of a slot of this width. */
static force_inline bool is_slot_of(uintptr_t object, uintptr_t end, uint64_t header,
				    uintptr_t address, enum slot_width width)
{
	bool found = false;

	if (header_has_width(header, width))
		each_slot_of_width(object, end, header, width, slot_range(address, width),
				   note_found, &found);
	return found;
}

/* The rest of this file is for objects that have headers. */
static force_inline void object_each_slot_in(uintptr_t object, uint64_t header, struct range part,
					     slot_visitor *visit, void *argument)
{
	each_slot_in(object, header & HEADER_OWNED ? object + object_size(object, header) : 0,
		     header, part, visit, argument);
}

/* Whether the header alone lists the slots, and they have this width. */
static force_inline bool header_lists(uint64_t header, enum slot_width width)
{
	return (header & (HEADER_POINTERS | HEADER_LAYOUT | HEADER_NARROW)) ==
	       (width == SLOT_NARROW ? HEADER_NARROW : 0);
}

/* The same for any width. */
static inline bool header_lists_slots(uint64_t header)
{
	return !(header & (HEADER_POINTERS | HEADER_LAYOUT));
}

static force_inline bool object_has_slot(struct range object, uint64_t header, uintptr_t address,
					 enum slot_width width)
{
	size_t index = (address - object.start) / width;

	if (!header_lists(header, width))
		return is_slot_of(object.start, object.end, header, address, width);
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
static force_inline void header_each_slot(uintptr_t object, uint64_t header, enum slot_width width,
					  slot_visitor *visit, void *argument)
{
	for (uint64_t words = header >> HEADER_SLOTS_SHIFT; words;) {
		unsigned int word = floor_log2(words);

		words ^= UINT64_C(1) << word;
		visit(object + word * width, width, argument);
	}
}

static force_inline void object_each_slot(uintptr_t object, uint64_t header, slot_visitor *visit,
					  void *argument)
{
	if (likely(header_lists(header, SLOT_WIDE)))
		header_each_slot(object, header, SLOT_WIDE, visit, argument);
	else if (header_lists(header, SLOT_NARROW))
		header_each_slot(object, header, SLOT_NARROW, visit, argument);
	else
		object_each_slot_in(object, header, object_range(object, header), visit, argument);
}
