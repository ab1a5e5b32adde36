// SPDX-License-Identifier: MIT
#include "space/cell_space.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cell_revival.h"

#include <string.h>

/* Each young collection scans the old cells of the blocks that were allocated from. */
enum { USEFUL_GRANULES = BLOCK_GRANULES / 4 };

struct cell_space cell_space;

/* Blocks with free cells, by their first pages. */
static uint32_t lists[CELL_KINDS][CELL_CLASSES], *next_block;

bool cell_space_open(void)
{
	next_block = os_map((heap.reserved >> OS_PAGE_SHIFT) * sizeof(*next_block));
	return next_block && cell_pages_open() && cell_revival_open();
}

static void push_block(size_t block)
{
	struct cell_page *page = &cells.pages[block];
	uint32_t *list = &lists[page->kind][page->size_class];

	page->is_listed = true;
	next_block[block] = *list;
	*list = block;
}

static size_t pop_block(unsigned int kind, unsigned int size_class)
{
	size_t block = lists[kind][size_class];

	if (!block)
		return block_make_small(kind, size_class);
	lists[kind][size_class] = next_block[block];
	cells.pages[block].is_listed = false;
	return block;
}

static void count_allocation(size_t granules, bool is_young)
{
	cell_space.used += granules * GRANULE;
	cell_space.allocated += granules * GRANULE;
	cell_space.young += is_young ? granules * GRANULE : 0;
}

/*
 * The marker reads `used` and then `young`, and scans what is only the first. So with this order it
 * never takes a cell for old whose memory has yet to be cleared.
 */
static void claim(size_t block)
{
	struct range granules = block_granules(block);
	size_t count = 0;

	for (size_t at = granules.start; at < granules.end; at += BITS_PER_WORD) {
		uint64_t *used = &cells.used[at / BITS_PER_WORD], free = ~*used;

		if (granules.end - at < BITS_PER_WORD)
			free &= bit_mask(granules.end) - 1;
		WRITE_ONCE(cells.young[at / BITS_PER_WORD], free);
		store_release(*used, *used | free);
		count += __builtin_popcountll(free);
	}
	bitmap_set(cells.young_blocks, block);
	count_allocation(count, true);
}

size_t cell_claim_block(unsigned int kind, unsigned int size_class)
{
	size_t block = pop_block(kind, size_class);

	if (block)
		claim(block);
	return block;
}

static void poison_cells(const uint64_t *table, struct range granules)
{
	for (size_t first, end = granules.start;
	     (first = bitmap_next_set(table, end, granules.end)) < granules.end;) {
		end = bitmap_next_clear(table, first, granules.end);
		poison((struct range){ object_at(first), object_at(end) });
	}
}

void cell_unclaim(struct range granules)
{
	size_t count = 0;

	for (size_t at = granules.start; at < granules.end; at = align_up(at + 1, BITS_PER_WORD)) {
		size_t word = at / BITS_PER_WORD;
		uint64_t bits = cells.young[word] & -bit_mask(at);

		if (granules.end / BITS_PER_WORD == word)
			bits &= bit_mask(granules.end) - 1;
		cells.young[word] &= ~bits;
		cells.used[word] &= ~bits;
		count += __builtin_popcountll(bits);
	}
	cell_space.used -= count * GRANULE;
}

static size_t find_permanent(unsigned int kind, unsigned int size_class)
{
	for (size_t block; (block = pop_block(kind, size_class));) {
		struct range granules = block_granules(block);
		size_t first = bitmap_next_clear(cells.used, granules.start, granules.end);

		if (first < granules.end) {
			push_block(block);
			return first;
		}
	}
	return 0;
}

uintptr_t cell_make(unsigned int kind, size_t size)
{
	bool is_small = size <= MAX_SMALL_CELL;
	size_t first = is_small ? find_permanent(kind, cell_class_of(size)) :
				  block_make_large(kind, size) * PAGE_GRANULES;
	size_t granules = cells.pages[first / PAGE_GRANULES].granules;

	if (!first)
		return 0;
	if (!cells.kinds[kind].is_permanent) {
		claim(first / PAGE_GRANULES);
		return object_at(first);
	}
	if (is_small && cells.kinds[kind].is_cleared)
		memset(heap_word(object_at(first)), 0, granules * GRANULE);
	/* The marker reads the page's description once it has seen these bits. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	bitmap_set_range(cells.used, first, first + granules);
	count_allocation(granules, false);
	return object_at(first);
}

void cell_destroy(struct range cell)
{
	struct range granules = cell_granules(cell);
	size_t block = page_number(cell.start) - cell_page_of(cell.start)->back;

	if (bitmap_test(cells.young, granules.start))
		cell_space.young -= range_size(cell);
	cell_space.used -= range_size(cell);
	bitmap_clear_range(cells.used, granules.start, granules.end);
	bitmap_clear_range(cells.young, granules.start, granules.end);
	cell_revival_forget(cell);
	poison(cell);
	if (!cells.pages[block].inverse) {
		bitmap_clear_range(cells.young_blocks, block, block + 1);
		block_free(block);
	} else if (!cells.pages[block].is_listed) {
		push_block(block);
	}
}

/* Returns whether the block has become a place to allocate. */
static bool sweep_block(size_t block, uint64_t *dead, size_t useful)
{
	struct cell_page *page = &cells.pages[block];
	struct range granules = block_granules(block);
	size_t freed = 0, left = 0;

	if (options.stress)
		poison_cells(dead, granules);
	for (size_t word = granules.start / BITS_PER_WORD; word * BITS_PER_WORD < granules.end;
	     word++) {
		freed += __builtin_popcountll(dead[word]);
		cells.used[word] &= ~dead[word];
		left += __builtin_popcountll(cells.used[word]);
		/* A revived cell can be both young and white. */
		if (cards.recording && heap.white[word])
			heap.white[word] &= ~dead[word];
		dead[word] = 0;
	}
	cell_space.used -= freed * GRANULE;
	cell_space.reclaimed += freed * GRANULE;
	/* It was swept for its revived cells alone. */
	if (page->is_listed)
		return true;
	if (!left)
		block_free(block);
	else if (range_size(granules) - left >= (cells.kinds[page->kind].is_permanent ? 1 : useful))
		push_block(block);
	return !left || page->is_listed;
}

/* From the top down, which leaves the lists in address order. */
void cell_sweep_young(void)
{
	for (size_t end = cells.page_limit, block;
	     (block = bitmap_last_set(cells.young_blocks, 0, end)) < end; end = block) {
		struct range memory = { page_address(block),
					page_address(block + block_pages(&cells.pages[block])) };

		bitmap_clear(cells.young_blocks, block);
		/* It is about to be written again, so the barrier need not watch it. */
		if (sweep_block(block, cells.young, USEFUL_GRANULES) &&
		    barrier_fault_cost(heap.barrier) && region_is_tracked(region_of(memory.start)))
			cards_set(cards.remembered, memory);
	}
	cell_space.young = 0;
}

void cell_whiten(void)
{
	for_each_set_bit(block, cells.young_blocks, 0, cells.page_limit) {
		bitmap_clear(cells.young_blocks, block);
		bitmap_clear_range(cells.young, block_granules(block).start,
				   block_granules(block).end);
	}
	cell_space.young = 0;
	memcpy(heap.white, cells.used, cells.page_limit * PAGE_GRANULES / 8);
	for_each_set_bit(block, cells.permanent_blocks, 0, cells.page_limit) {
		struct range granules = block_granules(block);

		bitmap_clear_range(heap.white, granules.start, granules.end);
		if (cells.pages[block].scan != SCAN_NONE)
			cards_set(cards.pending, (struct range){ object_at(granules.start),
								 object_at(granules.end) });
	}
}

void cell_sweep_white(bool thorough)
{
	memset(lists, 0, sizeof(lists));
	for (size_t page = cells.page_limit; page--;) {
		page -= cells.pages[page].back;
		if (!cells.pages[page].granules)
			continue;
		cells.pages[page].is_listed = false;
		sweep_block(page, heap.white, thorough ? 1 : USEFUL_GRANULES);
	}
	cell_pages_trim(false);
}
