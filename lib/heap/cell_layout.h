/* SPDX-License-Identifier: MIT */
/* Which words of a cell may be pointers: by its type, or by a descriptor in libgc's encoding. */
#pragma once
#include "heap/cell_table.h"
#include "heap/slots.h"

/* A descriptor's two lowest bits. */
enum {
	DESCRIBES_LENGTH, /* so many bytes */
	DESCRIBES_BITMAP, /* the highest bit stands for the first word */
	DESCRIBES_PROCEDURE, /* its number follows, and then its argument */
	DESCRIBES_PLACE, /* where the real descriptor is */
	DESCRIPTOR_TAGS = 3,
};

enum {
	BITMAP_WORDS = 62,
	PROCEDURES = 64,
	PROCEDURE_SHIFT = 2,
	ARGUMENT_SHIFT = 8,
	/* No procedure: the argument is a struct long_bitmap. */
	LONG_BITMAP = (PROCEDURES - 1) << PROCEDURE_SHIFT | DESCRIBES_PROCEDURE,
};

struct long_bitmap {
	size_t words;
	uint64_t bits[];
};

static inline bool descriptor_needs_client(uintptr_t descriptor)
{
	return (descriptor & DESCRIPTOR_TAGS) >= DESCRIBES_PROCEDURE &&
	       (uint8_t)descriptor != LONG_BITMAP;
}

static force_inline bool descriptor_has_word(uintptr_t descriptor, size_t word)
{
	const struct long_bitmap *bitmap = (void *)(descriptor >> ARGUMENT_SHIFT);

	switch (descriptor & DESCRIPTOR_TAGS) {
	case DESCRIBES_LENGTH:
		return word < descriptor / sizeof(void *);
	case DESCRIBES_BITMAP:
		return word < BITMAP_WORDS && descriptor << word >> (BITS_PER_WORD - 1);
	default:
		return descriptor_needs_client(descriptor) || !bitmap ||
		       (word < bitmap->words && bitmap_test(bitmap->bits, word));
	}
}

/* No word from this one on is described. */
static force_inline size_t descriptor_reach(uintptr_t descriptor)
{
	switch (descriptor & DESCRIPTOR_TAGS) {
	case DESCRIBES_LENGTH:
		return descriptor / sizeof(void *);
	case DESCRIBES_BITMAP:
		descriptor &= ~(uintptr_t)DESCRIPTOR_TAGS;
		return descriptor ? BITS_PER_WORD - __builtin_ctzll(descriptor) : 0;
	default:
		return MAX_CELL / sizeof(void *);
	}
}

static inline uintptr_t kind_descriptor(const struct cell_kind *kind, size_t cell_size)
{
	return kind->descriptor + (kind->adds_size ? cell_size : 0);
}

struct value_visit {
	void (*visit)(uintptr_t value, void *argument);
	void *argument;
};

static force_inline void visit_slot_value(uintptr_t slot, enum slot_width width, void *argument)
{
	const struct value_visit *values = argument;
	uintptr_t value = slot_load(slot, width);

	if (!(value & 1))
		values->visit(address_of(value), values->argument);
}

/* What a word that is no slot may stand for. */
static force_inline void
each_ambiguous_value(uintptr_t word, void (*visit)(uintptr_t value, void *argument), void *argument)
{
	uintptr_t value = ambiguous_load(word);

	visit(value & cells.address_mask, argument);
	if (unlikely(heap.is_narrow)) {
		visit(narrow_decode(value), argument);
		visit(narrow_decode(value >> 32), argument);
	}
}

/* A trailer that is still zero describes none, and the cell gets none until it is written. */
static force_inline void each_described_value(struct range cell, struct range part,
					      void (*visit)(uintptr_t value, void *argument),
					      void *argument)
{
	const struct cell_page *page = cell_page_of(cell.start);
	const uintptr_t *end = heap_memory(cell.end);
	uintptr_t descriptor = kind_descriptor(&cells.kinds[page->kind], range_size(cell));
	size_t stride = 0;

	if (page->scan == SCAN_BY_TRAILER || page->scan == SCAN_ARRAY)
		descriptor = load_acquire(*--end);
	if (page->scan == SCAN_ARRAY)
		stride = READ_ONCE(*--end) / sizeof(void *);
	part.end = min_size(part.end, (uintptr_t)end);

	size_t word = (part.start - cell.start) / sizeof(void *);

	if (stride)
		word %= stride;
	else
		part.end = min_size(part.end, cell.start + min_size(descriptor_reach(descriptor) *
									    sizeof(void *),
								    range_size(cell)));
	for (uintptr_t slot = part.start; slot < part.end; slot += sizeof(void *)) {
		if (descriptor_has_word(descriptor, word))
			each_ambiguous_value(slot, visit, argument);
		word = word + 1 == stride ? 0 : word + 1;
	}
}

/* Visits the possible addresses in a part of a cell that the library can scan itself. */
static force_inline void cell_each_value(struct range cell, struct range part,
					 void (*visit)(uintptr_t value, void *argument),
					 void *argument)
{
	if (cell_page_of(cell.start)->scan >= SCAN_SLOTS)
		each_slot_in(cell.start, cell.end, cell_header(cell.start), part, visit_slot_value,
			     &(struct value_visit){ visit, argument });
	else
		each_described_value(cell, part, visit, argument);
}
