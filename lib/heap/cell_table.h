/* SPDX-License-Identifier: MIT */
/*
 * The layout of a heap whose objects, here called cells, have no headers and never move.
 *
 * A block is a run of pages, with cells of one size and kind or with one large cell. Every granule
 * of a cell has its bit in the tables below, so one bit tells whether any address, interior ones
 * too, leads to a cell of interest. The heap's first page is in no block.
 *
 *   used         the cell is allocated, or lies in a block that a thread is allocating from
 *   young        and no collection has seen it yet; in a pause, see space/cell_revival.h too
 *   heap.white   while the whole heap is being marked: it is old, and has not been reached
 */
#pragma once
#include "heap/object.h"
#include "os/os.h"

enum {
	CELL_KINDS = 32,
	CELL_CLASSES = 40,
	BLOCK_PAGES = 4, /* of a block of small cells */
	PAGE_GRANULES = OS_PAGE_SIZE / GRANULE,
	BLOCK_GRANULES = BLOCK_PAGES * PAGE_GRANULES,
	MAX_SMALL_GRANULES = BLOCK_GRANULES / 3,
	INVERSE_SHIFT = 31,
};

#define MAX_SMALL_CELL (MAX_SMALL_GRANULES * GRANULE)
#define MAX_CELL (64 * GIB - OS_PAGE_SIZE)

/* Which words of a cell may be pointers. */
enum cell_scan {
	SCAN_NONE,
	SCAN_ALL,
	SCAN_BY_KIND, /* those of the kind's descriptor */
	SCAN_BY_TRAILER, /* the last word is a descriptor */
	SCAN_ARRAY, /* the same for each element, whose size is in the word before */
	SCAN_BY_CLIENT, /* only the program can tell, and only in a pause */
};

struct cell_kind {
	uintptr_t descriptor;
	bool adds_size; /* to the descriptor */
	bool is_cleared;
	bool is_permanent; /* its cells are roots, and neither young nor white */
	uint8_t scan;
};

/* All zero for a page in no block. */
struct cell_page {
	uint32_t granules; /* of a cell */
	uint32_t back; /* pages to the block's first */
	uint32_t inverse; /* of `granules`, scaled; 0 if the cell is large */
	uint8_t kind, scan, size_class;
	bool is_listed; /* in the first page of a block: it is in a list for allocation */
};

struct cells {
	uint64_t *used, *young;
	struct cell_page *pages;
	size_t page_limit; /* no later page has ever been in a block */
	uint64_t *young_blocks, *permanent_blocks, *client_blocks; /* a bit at each first page */

	bool takes_any_offset; /* or else a word of a cell counts only with one of these: */
	uint64_t offsets[OS_PAGE_SIZE / BITS_PER_WORD];

	uint8_t class_of[MAX_SMALL_GRANULES + 1];
	uint16_t class_size[CELL_CLASSES];
	struct cell_kind kinds[CELL_KINDS];
};

extern struct cells cells;

/* After heap_open. */
bool cell_table_open(void);
/* A bitmap with a bit for each page, or NULL. */
uint64_t *cell_page_bitmap(void);

/* `size` is MAX_SMALL_CELL at most. */
static force_inline unsigned int cell_class_of(size_t size)
{
	return cells.class_of[(size + GRANULE - 1) / GRANULE];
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
	return (address - heap.base) / GRANULE;
}

static inline struct range cell_granules(struct range memory)
{
	return (struct range){ cell_granule(memory.start), cell_granule(memory.end) };
}

static inline bool cell_bit(const uint64_t *table, uintptr_t address)
{
	return address - heap.base < heap.reserved && bitmap_test(table, cell_granule(address));
}

static inline const struct cell_page *cell_page_of(uintptr_t address)
{
	return &cells.pages[page_number(address)];
}

/* The first granule of the cell that has this one. */
static force_inline size_t cell_first_granule(const struct cell_page *page, size_t granule)
{
	size_t block = (granule / PAGE_GRANULES - page->back) * PAGE_GRANULES;

	return block + ((granule - block) * page->inverse >> INVERSE_SHIFT) * page->granules;
}

static inline size_t block_pages(const struct cell_page *page)
{
	return page->inverse ? BLOCK_PAGES : page->granules / PAGE_GRANULES;
}

/* The granules of the cells of the block that starts at this page. */
static inline struct range block_granules(size_t block)
{
	const struct cell_page *page = &cells.pages[block];
	size_t count = page->inverse ? (size_t)BLOCK_GRANULES * page->inverse >> INVERSE_SHIFT : 1;

	return (struct range){ block * PAGE_GRANULES,
			       block * PAGE_GRANULES + count * page->granules };
}

static inline bool is_valid_offset(size_t offset)
{
	return cells.takes_any_offset ||
	       (offset < OS_PAGE_SIZE && bitmap_test(cells.offsets, offset));
}

/* The cell, used or not, around any address; or an empty range. Needs no lock for a live cell. */
struct range cell_around(uintptr_t address);

/* The used cells that are not young, in the blocks of this bitmap unless it is NULL. */
void each_old_cell(const uint64_t *blocks, void (*visit)(struct range cell, void *argument),
		   void *argument);
