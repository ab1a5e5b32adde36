/* SPDX-License-Identifier: MIT */
/*
 * An object is named by its address, which is 16-aligned. Its cell starts 8 bytes before, with the
 * header, and is a whole number of granules long. No cell but a large one crosses a region's end.
 */
#pragma once
#include <pagegc.h>

#include "heap/type.h"

#define HEADER_SIZE ((size_t)8)
#define GRANULE ((size_t)PGC_GRANULE)

/* The rest of the header is the copy's address. */
#define HEADER_FORWARDED UINT64_C(1)
/* Every word is a pointer slot. */
#define HEADER_POINTERS UINT64_C(2)
/* The type knows the slots. */
#define HEADER_LAYOUT UINT64_C(4)
/* The running young collection leaves the object where it is. */
#define HEADER_KEPT UINT64_C(8)
#define HEADER_AGE_SHIFT 4
#define MAX_AGE 15u
/* Bits 8 to 26: the cell's size; 0 if the object is large. */
#define HEADER_CELL_MASK UINT64_C(0x07ffff00)
#define HEADER_CELL_SHIFT 4
#define MAX_HEADER_CELL ((size_t)HEADER_CELL_MASK >> HEADER_CELL_SHIFT)
/* All its slots are narrow. Where the other flags speak of words, those then have 32 bits. */
#define HEADER_NARROW (UINT64_C(1) << 27)
/* With a type: an array of it. Without: it has room to grow; see api/realloc.c. */
#define HEADER_ARRAY (UINT64_C(1) << 28)
/* Its last word is a slot that holds its type's loader. */
#define HEADER_OWNED (UINT64_C(1) << 29)
/* With HEADER_POINTERS: a word may be anything, and pins what it points into. */
#define HEADER_AMBIGUOUS (UINT64_C(1) << 30)
/* With HEADER_KEPT: only a hidden pointer may hold it, and its slots have not been queued. */
#define HEADER_UNREACHED (UINT64_C(1) << 31)
#define HEADER_TYPE_SHIFT 32
/* Most types have their slots in the first 12 words: a bit for each, and no type to load. */
#define HEADER_SLOTS_SHIFT 52
#define HEADER_SLOT_WORDS 12

#define HEADER_BYTES UINT64_C(0)
#define HEADER_UNTYPED (HEADER_POINTERS | HEADER_AMBIGUOUS)

static inline size_t size_with_header(size_t object_size)
{
	return align_up(object_size + HEADER_SIZE, GRANULE);
}

static inline uint64_t *header_at(uintptr_t cell)
{
	return heap_memory(cell);
}

static inline uint64_t *header_of(uintptr_t object)
{
	return header_at(object - HEADER_SIZE);
}

static inline size_t header_cell_size(uint64_t header)
{
	return (header & HEADER_CELL_MASK) >> HEADER_CELL_SHIFT;
}

static inline uint64_t header_with_cell_size(uint64_t header, size_t cell_size)
{
	return (header & ~HEADER_CELL_MASK) | cell_size << HEADER_CELL_SHIFT;
}

static inline unsigned int header_age(uint64_t header)
{
	return header >> HEADER_AGE_SHIFT & MAX_AGE;
}

static inline uint64_t header_aged(uint64_t header)
{
	return header + (header_age(header) < MAX_AGE ? 1u << HEADER_AGE_SHIFT : 0);
}

static inline size_t header_type_index(uint64_t header)
{
	return header >> HEADER_TYPE_SHIFT & (MAX_TYPES - 1);
}

static inline bool header_has_pointers(uint64_t header)
{
	return header & (HEADER_POINTERS | HEADER_LAYOUT | ~UINT64_C(0) << HEADER_SLOTS_SHIFT);
}

static inline enum slot_width header_width(uint64_t header)
{
	return header & HEADER_NARROW ? SLOT_NARROW : SLOT_WIDE;
}

/* The bytes from the object's address to the end of its cell. */
static inline size_t object_size(uintptr_t object, uint64_t header)
{
	size_t cell_size = header_cell_size(header);

	return likely(cell_size) ? cell_size - HEADER_SIZE : region_of(object)->large_size;
}

static inline struct range object_range(uintptr_t object, uint64_t header)
{
	return (struct range){ object, object + object_size(object, header) };
}

/* Granules are counted so that a header and the object's first word share one. */
static inline size_t granule_of(uintptr_t address)
{
	return (address + HEADER_SIZE - heap.base) / GRANULE;
}

static inline uintptr_t object_at(size_t granule)
{
	return heap.base + granule * GRANULE;
}

static inline struct range region_granules(const struct region *region)
{
	struct range range = region_range(region);

	return (struct range){ granule_of(range.start), granule_of(range.end) };
}

/* The words that it has in a table with a bit for each granule. */
static inline struct range region_words(const struct region *region)
{
	struct range granules = region_granules(region);

	return (struct range){ granules.start / BITS_PER_WORD, granules.end / BITS_PER_WORD };
}

/* The object for the lowest of these bits of such a word. */
static inline uintptr_t object_at_bit(size_t word, uint64_t bits)
{
	return object_at(word * BITS_PER_WORD + __builtin_ctzll(bits));
}

/* Where a region's cells can lie. */
static inline struct range region_cells(const struct region *region)
{
	struct range range = region_range(region);

	return (struct range){ range.start + HEADER_SIZE, range.end - HEADER_SIZE };
}

/* The region itself, unless it is a large object's tail. */
static inline const struct region *region_head(const struct region *region)
{
	return region->kind == REGION_LARGE_TAIL ? region->head : region;
}

/* The object of a large region, or of one of its tails. */
static inline uintptr_t large_object_of(const struct region *region)
{
	return region_range(region_head(region)).start + GRANULE;
}

/* Whether a slot's value is an object in that range. */
static inline bool points_into(struct range range, uintptr_t value)
{
	return range_contains(range, address_of(value)) && !(value & 1);
}

/* Takes any value: a racing reader may see a pointer that is half written. */
static inline bool is_white(struct range whole_heap, uintptr_t value)
{
	return range_contains(whole_heap, value) && !(value % bit_mask(heap.granule_shift)) &&
	       bitmap_test(heap.white, (value - heap.base) >> heap.granule_shift);
}

static inline bool is_finalizable(uintptr_t object)
{
	return object && bitmap_test(heap.finalizable, granule_of(object));
}

/*
 * The object that an address points into or just past; 0 if there is none, or if a cycle has found
 * it unreachable. Needs what objects_overlapping does, or else the heap lock.
 */
uintptr_t object_around(uintptr_t address);

typedef void object_visitor(uintptr_t object, void *argument);

/*
 * Visits the objects of these kinds of region whose cells overlap the range. The world is stopped,
 * and nothing has been forwarded yet.
 */
void objects_overlapping(struct range range, unsigned int kinds, object_visitor *visit,
			 void *argument);

/* Sets start bits, for objects given in address order, with one atomic operation for each word. */
struct start_writer {
	size_t word;
	uint64_t bits;
};

static inline void starts_flush(struct start_writer *writer)
{
	/* Release: a card scanner that sees the bit reads the object. */
	if (writer->bits)
		__atomic_fetch_or(&heap.starts[writer->word], writer->bits, __ATOMIC_RELEASE);
	writer->bits = 0;
}

static inline void starts_add(struct start_writer *writer, uintptr_t object)
{
	size_t granule = granule_of(object);

	if (granule / BITS_PER_WORD != writer->word) {
		starts_flush(writer);
		writer->word = granule / BITS_PER_WORD;
	}
	writer->bits |= bit_mask(granule);
}
