// SPDX-License-Identifier: MIT
#include "heap/cell_table.h"
#include "barrier/barrier.h"

#include <string.h>

enum {
	/* libgc's programs keep lists of their own for each size, up to these granules. */
	EXACT_CLASSES = 24,
	CLASSES_PER_DOUBLING = 8,
	MAX_BLOCK_PAGES = 16,
	TOLERABLE_WASTE = 16, /* one part in so many of a block */
};

struct cells cells = {
	.address_mask = ADDRESS_MASK,
	.max_filled = MAX_FILLED_CELL,
	.takes_any_offset = true,
	.offsets = { 1 },
	.kinds = {
		[PGC_BYTES] = { .scan = SCAN_NONE, .is_cleared = true },
		[PGC_POINTERS] = { HEADER_POINTERS, .scan = SCAN_SLOTS, .is_cleared = true },
		[PGC_UNTYPED] = { HEADER_UNTYPED, .scan = SCAN_ALL, .adds_size = true, .is_cleared = true },
		[KIND_SHAPED_BYTES] = { .scan = SCAN_NONE, .is_cleared = true, .has_shapes = true },
		[KIND_SHAPED] = { .scan = SCAN_BY_HEADER, .is_cleared = true, .has_shapes = true },
		[KIND_NARROW_POINTERS] = { HEADER_POINTERS | HEADER_NARROW, .scan = SCAN_NARROW_SLOTS, .is_cleared = true },
	},
};

static void make_classes(void)
{
	size_t granules = 0, most = 0;

	for (size_t i = 1; i < ALIGNED_CLASSES; i++) {
		most += i <= EXACT_CLASSES ? 1 :
					     ((size_t)1 << floor_log2(most)) / CLASSES_PER_DOUBLING;
		cells.class_size[i] = most * GRANULE;
		while (granules <= most)
			cells.class_of[granules++] = i;
	}
	ASSERT(most * GRANULE == MAX_SMALL_CELL);
	for (size_t i = 0; i < PACKED_CLASSES; i++)
		cells.class_size[ALIGNED_CLASSES + i] = i * GRANULE + GRANULE / 2;
}

/* The shortest block that wastes little, or else the one that wastes least. */
static size_t pages_for(size_t stride)
{
	size_t best = MAX_BLOCK_PAGES;

	for (size_t pages = 1; pages < MAX_BLOCK_PAGES; pages++) {
		size_t waste = pages * OS_PAGE_SIZE % stride;

		if (waste <= pages * OS_PAGE_SIZE / TOLERABLE_WASTE)
			return pages;
		if (waste * best < best * OS_PAGE_SIZE % stride * pages)
			best = pages;
	}
	return best;
}

void cell_bin_define(unsigned int bin, unsigned int kind, unsigned int size_class)
{
	const struct cell_kind *from = &cells.kinds[kind];
	size_t granules = cells.class_size[size_class] / CELL_GRANULE;
	size_t stride = granules * CELL_GRANULE + (from->has_shapes ? sizeof(uint32_t) : 0);
	size_t pages = pages_for(stride), words = granules * CELL_GRANULE / scan_width(from->scan);
	bool are_alike = scan_takes_every_word(from->scan);

	cells.bins[bin] =
		(struct cell_bin){ .slot_words = are_alike && words <= BITS_PER_WORD ?
							 ALL_BITS >> (BITS_PER_WORD - words) :
							 0,
				   .header = from->header,
				   .inverse = (UINT32_C(1) << INVERSE_SHIFT) / granules + 1,
				   .granules = granules,
				   .span = pages * OS_PAGE_SIZE / stride * granules,
				   .pages = pages,
				   .kind = kind,
				   .scan = from->scan,
				   .has_shapes = from->has_shapes };
}

#define BINS_SIZE (CELL_BINS * sizeof(*cells.bins))

void cell_table_open(void)
{
	make_classes();
	/* These tables have the same scale, and go back to the kernel with their regions. */
	cells.used = heap.starts;
	cells.young = heap.marks;
	cells.closed = heap.finalizable;
	cells.pages = heap_table_open(8 * sizeof(*cells.pages), OS_PAGE_SIZE);
	cells.blocks = heap_table_open(8 * sizeof(*cells.blocks), OS_PAGE_SIZE);
	cells.bins = os_map(BINS_SIZE);
	heap.lacks_table |= !cells.bins;
	cells.young_pages = cell_page_bitmap();
	cells.closed_pages = cell_page_bitmap();
	cells.filled_pages = cell_page_bitmap();
	cells.listed_blocks = cell_page_bitmap();
	cells.permanent_blocks = cell_page_bitmap();
	cells.client_blocks = cell_page_bitmap();
}

void cell_table_close(void)
{
	os_unmap(cells.bins, BINS_SIZE);
	cells.page_limit = 0;
}

void cells_stop_filling(void)
{
	size_t count = 0;

	for (size_t page = 0; page < cells.page_limit; page++)
		if (cells.pages[page].granules - 1 < MAX_FILLED_CELL / CELL_GRANULE) {
			bitmap_set(cells.filled_pages, page);
			count++;
		}
	WRITE_ONCE(cells.filled_page_count, count);
	WRITE_ONCE(cells.max_filled, 0);
}

uintptr_t filled_cell_before(uintptr_t address)
{
	bool has_stopped = !READ_ONCE(cells.max_filled);

	if ((has_stopped && !READ_ONCE(cells.filled_page_count)) || address % CELL_GRANULE ||
	    !cell_exists(address - 1) ||
	    (has_stopped && !bitmap_test(cells.filled_pages, page_number(address - 1))))
		return 0;

	struct range cell = cell_around(address - 1);

	if (cell.end != address || range_size(cell) > MAX_FILLED_CELL)
		return 0;

	uint64_t header = cell_header(cell.start);
	const struct pgc_type *type = type_table[header_type_index(header)];
	bool has_known_size = type && !(header & HEADER_ARRAY) && !type->tail.size;

	if (header & HEADER_OWNED || (has_known_size && type->fields.size < range_size(cell)))
		return 0;
	return cell.start;
}

void cells_zero(struct range memory)
{
	memset(heap_memory(memory.start), 0, range_size(memory));
	barrier_excuse(heap.barrier, memory.start, memory.end);
}

/* The granules in one word of the tables that exist, as cell_exists has it, and are not young. */
static uint64_t old_granules(size_t word)
{
	uint64_t others = READ_ONCE(cells.young[word]);

	if (READ_ONCE(cells.closed_are_dead))
		others |= load_acquire(cells.closed[word]);
	if (READ_ONCE(cells.white_are_dead))
		others |= load_acquire(heap.white[word]);
	return READ_ONCE(cells.used[word]) & ~others;
}

static size_t each_in_block(size_t block, const uint64_t *except, cell_visitor *visit,
			    void *argument)
{
	const size_t step = cells.pages[block].granules, size = step * CELL_GRANULE;
	size_t count = 0;

	for (struct range rest = block_granules(block); rest.start < rest.end;) {
		size_t word = rest.start / BITS_PER_WORD;
		uint64_t starts = 0;

		for (; rest.start / BITS_PER_WORD == word; rest.start += step)
			starts |= bit_mask(rest.start);
		starts &= old_granules(word) & ~(except ? except[word] : 0);
		count += __builtin_popcountll(starts);
		for (; visit && starts; starts &= starts - 1) {
			uintptr_t cell =
				granule_address(word * BITS_PER_WORD + __builtin_ctzll(starts));

			visit((struct range){ cell, cell + size }, argument);
		}
	}
	return count;
}

size_t each_old_cell_except(const uint64_t *except, const uint64_t *blocks, cell_visitor *visit,
			    void *argument)
{
	for (size_t block = 0, count = 0;;) {
		if (blocks)
			block = bitmap_next_set(blocks, block, cells.page_limit);
		if (block >= cells.page_limit)
			return count;
		count += each_in_block(block, except, visit, argument);
		block += cells.pages[block].granules ? block_pages(&cells.pages[block]) : 1;
	}
}
