/* SPDX-License-Identifier: MIT */
/*
 * The layout of a heap whose objects, here called cells, have no headers and never move.
 *
 * A block is a run of pages, with the small cells of one bin or with one large cell. Every granule
 * of a cell has its bit in the tables below, so one bit tells whether any address, interior ones
 * too, leads to a cell of interest. A granule has 16 bytes, or in a process with narrow references
 * 8. The heap's first page and last region are in no block.
 *
 *   used         the cell is allocated, or lies in a block that a thread is allocating from
 *   young        and no collection has seen it yet; in a pause, see space/cells/revival.h too
 *   closed       it was young when the running young collection began, and has not been reached
 *   heap.white   while the whole heap is being marked: it is old, and has not been reached
 *
 * Once a trace has ended, the cells that it did not reach are dead. They keep their bits until they
 * are swept.
 *
 * A bin is a kind and a size class, or a type that has become busy. Where a bin's cells differ in
 * type, each has a shape: those of small cells are an array at the end of their block.
 */
#pragma once
#include "base/bitmap.h"
#include "heap/slots.h"
#include "os/os.h"

enum {
	CELL_KINDS = 32,
	ALIGNED_CLASSES = 69, /* of sizes that are multiples of 16; 0 is for large cells */
	PACKED_CLASSES = 8, /* of 8 bytes, 24 and so on, for narrow objects */
	CELL_CLASSES = ALIGNED_CLASSES + PACKED_CLASSES,
	CELL_BINS = CELL_KINDS * CELL_CLASSES,
	CELL_CURSOR_SIZE = 32, /* a thread has one for each bin */
	INVERSE_SHIFT = 31,
};

/* The values of heap.granule_shift. Hot loops are compiled once for each. */
enum { WIDE_GRANULE_SHIFT = 4, NARROW_GRANULE_SHIFT = 3 };

#define CELL_GRANULE ((size_t)1 << heap.granule_shift)
#define PAGE_GRANULES ((size_t)1 << (OS_PAGE_SHIFT - heap.granule_shift))
#define PAGE_WORDS (PAGE_GRANULES / BITS_PER_WORD) /* of a table of granules */

#define MAX_SMALL_CELL ((size_t)4 * OS_PAGE_SIZE)
#define MAX_CELL (64 * GIB - OS_PAGE_SIZE)
/*
 * A pointer just past an object that fills its cell also points to the next, and must keep both.
 * That is harmless in a root, unless the neighbour is large: so objects over this size get a spare
 * byte. In untyped objects it would chain dead ones together: so from the first of those on, every
 * new object gets one.
 */
#define MAX_FILLED_CELL ((size_t)128)

/* Which words of a cell may be pointers. */
enum cell_scan {
	SCAN_NONE,
	SCAN_ALL,
	SCAN_BY_KIND, /* those of the kind's descriptor */
	SCAN_BY_TRAILER, /* the last word is a descriptor */
	SCAN_ARRAY, /* the same for each element, whose size is in the word before */
	SCAN_BY_CLIENT, /* only the program can tell, and only in a pause */
	/* The rest have slots, in which an odd value is an integer. */
	SCAN_SLOTS, /* every word is one */
	SCAN_BY_BIN, /* those of the bin's slot_words */
	SCAN_BY_HEADER, /* those of cell_header, of either width */
	SCAN_NARROW_SLOTS, /* these two are like their namesakes, with a word for each 4 bytes */
	SCAN_NARROW_BY_BIN,
};

static inline enum slot_width scan_width(enum cell_scan scan)
{
	return scan >= SCAN_NARROW_SLOTS ? SLOT_NARROW : SLOT_WIDE;
}

/* Whether the words of that width are all that can be pointers, even in a narrow process. */
static inline bool scan_has_one_width(enum cell_scan scan)
{
	return scan >= SCAN_SLOTS && scan != SCAN_BY_HEADER;
}

static inline bool scan_takes_every_word(enum cell_scan scan)
{
	return scan == SCAN_ALL || scan == SCAN_SLOTS || scan == SCAN_NARROW_SLOTS;
}

struct cell_kind {
	uint64_t header; /* what it adds to that of a cell's shape */
	uintptr_t descriptor;
	bool adds_size; /* to the descriptor */
	bool is_cleared;
	bool is_permanent; /* its cells are roots, and neither young nor white */
	bool has_shapes;
	uint8_t scan;
};

/* The kinds of pagegc.h begin with PGC_BYTES and the like. libgc's interface defines its own. */
enum { KIND_SHAPED_BYTES = PGC_PLAIN_KINDS, KIND_SHAPED, KIND_NARROW_POINTERS, NATIVE_KINDS };

/* Valid from cell_bin_define on. */
struct cell_bin {
	uint64_t slot_words; /* a bit for each possible pointer; 0 if it takes more to tell */
	uint64_t header;
	uint32_t inverse; /* of `granules`, scaled */
	uint16_t granules; /* of a cell */
	uint16_t span; /* the granules of all cells of a block */
	uint8_t pages; /* of a block */
	uint8_t kind, scan;
	bool has_shapes;
	uint32_t first_listed; /* a block that has free cells, or 0 */
};

/* All zero for a page in no block. */
struct cell_page {
	uint32_t granules; /* of a cell */
	uint32_t back; /* pages to the block's first */
	uint32_t inverse; /* 0 if the cell is large */
	uint16_t bin;
	uint8_t kind, scan;
};

/* By its first page. */
struct cell_block {
	union {
		uint32_t next; /* small cells: in its bin's list, or among a cursor's */
		uint32_t shape; /* of a large cell */
	};
	/* A thread has yet to hand out some of its young cells, and those may hold anything. */
	bool is_claimed;
};

struct cells {
	uint64_t *used, *young, *closed;
	bool closed_are_dead, white_are_dead;
	uint64_t traces; /* that have begun: see cell_exists */
	struct cell_page *pages;
	struct cell_block *blocks;
	struct cell_bin *bins;
	size_t page_limit; /* no later page has ever been in a block */
	uint64_t *young_pages, *closed_pages; /* those of each block that may have such cells */
	/* A bit at each first page. */
	uint64_t *listed_blocks, *permanent_blocks, *client_blocks;
	uintptr_t address_mask; /* for a word that is no slot */
	size_t max_filled; /* MAX_FILLED_CELL, and then 0 */
	/* From then on: the pages that still have the older cells, and how many there are. */
	uint64_t *filled_pages;
	size_t filled_page_count;
	bool takes_any_offset; /* or else a word of a cell counts only with one of these: */
	uint64_t offsets[OS_PAGE_SIZE / BITS_PER_WORD];
	uint8_t class_of[MAX_SMALL_CELL / GRANULE + 1];
	uint16_t class_size[CELL_CLASSES];
	struct cell_kind kinds[CELL_KINDS];
};

extern struct cells cells;

/* After heap_open. The kinds are those of pagegc.h. If it fails, it sets heap.lacks_table. */
void cell_table_open(void);
void cell_table_close(void);
/* Under the heap lock, before the bin's first block. */
void cell_bin_define(unsigned int bin, unsigned int kind, unsigned int size_class);

static inline uint64_t *cell_page_bitmap(void)
{
	return heap_table_open(1, OS_PAGE_SIZE);
}

/* `size` is MAX_SMALL_CELL at most. */
static force_inline unsigned int cell_class_of(size_t size)
{
	return cells.class_of[(size + GRANULE - 1) / GRANULE];
}

static force_inline unsigned int cell_bin_of(unsigned int kind, size_t size)
{
	return kind * CELL_CLASSES + (likely(size <= MAX_SMALL_CELL) ? cell_class_of(size) : 0);
}

static inline bool bin_is_large(unsigned int bin)
{
	return !(bin % CELL_CLASSES);
}

/* The least size of a cell for an object of pagegc.h. */
static inline size_t cell_size_for(size_t object_size)
{
	return object_size + (object_size > READ_ONCE(cells.max_filled));
}

/* For an object of pagegc.h. Only a narrow one may do with an alignment of 8. */
static force_inline unsigned int cell_class_for(uint64_t header, size_t object_size)
{
	const struct pgc_type *type = type_table[header_type_index(header)];
	size_t size = cell_size_for(object_size), words = (size + 7) / 8;

	if (header & HEADER_NARROW && words % 2 && words / 2 < PACKED_CLASSES &&
	    object_size % GRANULE && (!type || type->alignment < GRANULE))
		return ALIGNED_CLASSES + words / 2;
	return likely(size <= MAX_SMALL_CELL) ? cell_class_of(size) : 0;
}

static inline bool cell_must_stop_filling(uint64_t header)
{
	return header & HEADER_AMBIGUOUS && READ_ONCE(cells.max_filled);
}

static inline unsigned int cell_kind_for(uint64_t header)
{
	if (header_type_index(header))
		return header_has_pointers(header) ? KIND_SHAPED : KIND_SHAPED_BYTES;
	if (header & HEADER_NARROW)
		return KIND_NARROW_POINTERS;
	return header & HEADER_AMBIGUOUS ? PGC_UNTYPED :
	       header & HEADER_POINTERS	 ? PGC_POINTERS :
					   PGC_BYTES;
}

/* What a header says beyond the kind. */
static inline uint32_t shape_of_header(uint64_t header)
{
	return header_type_index(header) << 1 | !!(header & HEADER_ARRAY);
}

static inline size_t page_number(uintptr_t address)
{
	return (address - heap.base) >> OS_PAGE_SHIFT;
}

static inline uintptr_t page_address(size_t page)
{
	return heap.base + (page << OS_PAGE_SHIFT);
}

static inline size_t cell_granule(uintptr_t address)
{
	return (address - heap.base) >> heap.granule_shift;
}

static inline uintptr_t granule_address(size_t granule)
{
	return heap.base + (granule << heap.granule_shift);
}

static inline struct range cell_granules(struct range memory)
{
	return (struct range){ cell_granule(memory.start), cell_granule(memory.end) };
}

static inline bool cell_bit(const uint64_t *table, uintptr_t address)
{
	return range_contains(heap_range(), address) && bitmap_test(table, cell_granule(address));
}

/* In a pause, before live cells become closed or white. */
static inline void cells_count_trace(void)
{
	WRITE_ONCE(cells.traces, cells.traces + 1);
	/* Whoever sees one of the trace's bits must see the count too. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/*
 * It is allocated, and not known to be dead. A sweep clears `used` first, so that is read last.
 * Needs no lock: if the flag was that of one sweep and the bit that of a later trace, it looks
 * again.
 */
static inline bool cell_exists(uintptr_t address)
{
	for (;;) {
		uint64_t traces = load_acquire(cells.traces);

		if (!(load_acquire(cells.closed_are_dead) && cell_bit(cells.closed, address)) &&
		    !(load_acquire(cells.white_are_dead) && cell_bit(heap.white, address)))
			return cell_bit(cells.used, address);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (READ_ONCE(cells.traces) == traces)
			return false;
	}
}

static inline bool cell_is_young(uintptr_t address)
{
	return cell_bit(cells.young, address) || cell_bit(cells.closed, address);
}

static inline const struct cell_page *cell_page_of(uintptr_t address)
{
	return &cells.pages[page_number(address)];
}

/* The place in its block of the cell that has this granule. `shift` is heap.granule_shift. */
static force_inline size_t cell_index(const struct cell_page *page, size_t granule,
				      unsigned int shift)
{
	const unsigned int page_shift = OS_PAGE_SHIFT - shift;

	return (granule % bit_mask(page_shift) + ((size_t)page->back << page_shift)) *
		       page->inverse >>
	       INVERSE_SHIFT;
}

/* The first granule of that cell. */
static force_inline size_t cell_first_granule(const struct cell_page *page, size_t granule,
					      unsigned int shift)
{
	const unsigned int page_shift = OS_PAGE_SHIFT - shift;

	return (((granule >> page_shift) - page->back) << page_shift) +
	       cell_index(page, granule, shift) * page->granules;
}

static inline size_t block_pages(const struct cell_page *page)
{
	return page->inverse ? cells.bins[page->bin].pages : page->granules / PAGE_GRANULES;
}

/* The granules of the cells of the block that starts at this page. */
static inline struct range block_granules(size_t block)
{
	const struct cell_page *page = &cells.pages[block];
	size_t span = page->inverse ? cells.bins[page->bin].span : page->granules;

	return (struct range){ block * PAGE_GRANULES, block * PAGE_GRANULES + span };
}

static force_inline void block_note_young(size_t block)
{
	for (size_t end = block + block_pages(&cells.pages[block]); block < end; block++)
		bitmap_set(cells.young_pages, block);
}

/* The cell is large, or its bin has shapes. */
static force_inline uint32_t *cell_shape(uintptr_t cell)
{
	const struct cell_page *page = cell_page_of(cell);
	size_t block = page_number(cell) - page->back;

	if (!page->inverse)
		return &cells.blocks[block].shape;
	return (uint32_t *)heap_memory(page_address(block) +
				       cells.bins[page->bin].span * CELL_GRANULE) +
	       cell_index(page, cell_granule(cell), heap.granule_shift);
}

/* What an allocated cell's header would be, if it had one. */
static inline uint64_t cell_header(uintptr_t cell)
{
	const struct cell_page *page = cell_page_of(cell);
	const struct cell_bin *bin = &cells.bins[page->bin];

	if (page->inverse && !bin->has_shapes)
		return bin->header;

	uint32_t shape = READ_ONCE(*cell_shape(cell));
	const struct pgc_type *type = type_table[shape >> 1 & (MAX_TYPES - 1)];

	if (!type)
		return cells.kinds[page->kind].header | (shape & 1 ? HEADER_ARRAY : 0);
	return shape & 1 ? type->array_header : type->header;
}

static inline bool is_valid_offset(size_t offset)
{
	return cells.takes_any_offset ||
	       (offset < OS_PAGE_SIZE && bitmap_test(cells.offsets, offset));
}

/* The cell, used or not, around any address; or an empty range. Needs no lock for a live cell. */
static force_inline struct range cell_around(uintptr_t address)
{
	if (unlikely(page_number(address) >= READ_ONCE(cells.page_limit)))
		return (struct range){ 0 };

	const struct cell_page *page = cell_page_of(address);
	const unsigned int shift = heap.granule_shift;
	size_t granules = page->granules, granule = cell_granule(address);
	size_t in_block = cell_index(page, granule, shift) * granules;
	size_t first = cell_first_granule(page, granule, shift);

	if (unlikely(!granules || (page->inverse && in_block >= cells.bins[page->bin].span)))
		return (struct range){ 0 };
	return (struct range){ granule_address(first), granule_address(first + granules) };
}

/* Under the heap lock, while no thread has a block to allocate from: see MAX_FILLED_CELL. */
void cells_stop_filling(void);
/* The used cell that an object may fill up to this address, or 0. */
uintptr_t filled_cell_before(uintptr_t address);

/* Zeroes memory in which no object lies. */
void cells_zero(struct range memory);

typedef void cell_visitor(struct range cell, void *argument);

/*
 * Visits the used cells that are not young, and returns their number. It leaves out those in a
 * table of granules, and keeps to a bitmap of blocks. Each pointer may be NULL. If a visit takes a
 * cell out of the table, that one may be visited or not.
 */
size_t each_old_cell_except(const uint64_t *except, const uint64_t *blocks, cell_visitor *visit,
			    void *argument);

static inline void each_old_cell(const uint64_t *blocks, cell_visitor *visit, void *argument)
{
	each_old_cell_except(NULL, blocks, visit, argument);
}
