// SPDX-License-Identifier: MIT
#include "space/cells/blocks.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cells/pages.h"
#include "space/cells/revival.h"

#include <string.h>

/*
 * A block is used again if one part in so many of it is free. Each young collection scans the old
 * cells of the blocks that were allocated from, unless they have no pointers.
 */
enum { USEFUL_SHARE = 4, USEFUL_POINTER_FREE_SHARE = 8, ANY_SHARE = 1 << 30 };

struct cell_space cell_space;

static void push_block(size_t block, size_t free_granules)
{
	struct cell_bin *bin = &cells.bins[cells.pages[block].bin];

	bitmap_set(cells.listed_blocks, block);
	cells.blocks[block].next = bin->first_listed;
	bin->first_listed = block;
	cell_space.listed += free_granules * GRANULE;
}

static size_t pop_block(struct cell_bin *bin)
{
	size_t block = bin->first_listed;

	bin->first_listed = cells.blocks[block].next;
	bitmap_clear(cells.listed_blocks, block);
	return block;
}

static force_inline void describe(size_t block, size_t count, struct cell_page page)
{
	for (; page.back < count; page.back++)
		cells.pages[block + page.back] = page;
	if (unlikely(cells.kinds[page.kind].is_permanent))
		bitmap_set(cells.permanent_blocks, block);
	if (unlikely(page.scan == SCAN_BY_CLIENT))
		bitmap_set(cells.client_blocks, block);
}

/* Adjacent ones, for `bytes` at most unless one is more; or none. */
static struct range make_blocks(unsigned int index, size_t bytes)
{
	const struct cell_bin *bin = &cells.bins[index];
	const struct cell_page page = { .granules = bin->granules,
					.inverse = bin->inverse,
					.bin = index,
					.kind = bin->kind,
					.scan = bin->scan };
	struct range pages = cell_pages_take(bin->scan, bin->pages,
					     max_size(bytes >> OS_PAGE_SHIFT, bin->pages), false);

	for (size_t block = pages.start; block < pages.end; block += bin->pages)
		describe(block, bin->pages, page);
	return pages;
}

static struct cell_bin *defined_bin(unsigned int index)
{
	if (!cells.bins[index].granules)
		cell_bin_define(index, index / CELL_CLASSES, index % CELL_CLASSES);
	return &cells.bins[index];
}

static void count_allocation(size_t granules, bool is_young)
{
	WRITE_ONCE(cell_space.used, cell_space.used + granules * GRANULE);
	WRITE_ONCE(cell_space.allocated, cell_space.allocated + granules * GRANULE);
	WRITE_ONCE(young.eden_used, young.eden_used + (is_young ? granules * GRANULE : 0));
}

/*
 * The marker reads `used` and then `young`, and scans what is only the first. So with this order it
 * never takes a cell for old whose memory has yet to be cleared. Returns how many granules it took.
 */
static force_inline size_t claim(size_t block, size_t span)
{
	uint64_t *used = &cells.used[block * PAGE_WORDS], *fresh = &cells.young[block * PAGE_WORDS];
	size_t count = 0;

	for (size_t word = 0; word * BITS_PER_WORD < span; word++) {
		uint64_t free = ~used[word];

		if (span - word * BITS_PER_WORD < BITS_PER_WORD)
			free &= bit_mask(span) - 1;
		WRITE_ONCE(fresh[word], free);
		store_release(used[word], used[word] | free);
		count += __builtin_popcountll(free);
	}
	block_note_young(block);
	return count;
}

static size_t claim_listed(struct cell_bin *bin, size_t bytes)
{
	size_t first = bin->first_listed, last, granules = 0;

	do {
		cell_pages_expect_stores(bin->first_listed);
		last = pop_block(bin);
		granules += claim(last, bin->span);
	} while (bin->first_listed && granules * GRANULE < bytes);
	cells.blocks[last].next = 0;
	cell_space.listed = left_of(cell_space.listed, granules * GRANULE);
	count_allocation(granules, true);
	return first;
}

size_t cell_claim_blocks(unsigned int index, size_t bytes)
{
	struct cell_bin *bin = defined_bin(index);

	if (bin->first_listed)
		return claim_listed(bin, bytes);

	struct range pages = make_blocks(index, bytes);
	size_t granules = 0;

	if (!pages.end)
		return 0;
	cell_pages_expect_stores(pages.start);
	cell_pages_expect_stores(pages.end - 1);
	for (size_t block = pages.start, next; block < pages.end; block = next) {
		next = block + bin->pages;
		granules += claim(block, bin->span);
		cells.blocks[block].next = next < pages.end ? next : 0;
	}
	count_allocation(granules, true);
	return pages.start;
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
	WRITE_ONCE(cell_space.used, cell_space.used - count * GRANULE);
	WRITE_ONCE(young.eden_used, left_of(young.eden_used, count * GRANULE));
}

/* Its first granule, or 0. */
static size_t find_permanent(unsigned int index)
{
	struct cell_bin *bin = defined_bin(index);

	for (;; pop_block(bin)) {
		size_t block = bin->first_listed;

		if (!block && !(block = make_blocks(index, 0).start))
			return 0;
		if (!bin->first_listed)
			push_block(block, 0);

		struct range granules = block_granules(block);
		size_t first = bitmap_next_clear(cells.used, granules.start, granules.end);

		if (first == granules.end)
			continue;
		if (cells.kinds[bin->kind].is_cleared)
			cells_zero((struct range){ object_at(first),
						   object_at(first + bin->granules) });
		return first;
	}
}

static size_t pages_for_large(size_t size)
{
	return align_up(size, OS_PAGE_SIZE) >> OS_PAGE_SHIFT;
}

static void describe_large(size_t block, size_t count, unsigned int kind)
{
	describe(block, count,
		 (struct cell_page){ .granules = count * PAGE_GRANULES,
				     .bin = kind * CELL_CLASSES,
				     .kind = kind,
				     .scan = cells.kinds[kind].scan });
}

static size_t make_large(unsigned int kind, size_t size, uint32_t shape)
{
	const struct cell_kind *of_kind = &cells.kinds[kind];
	size_t count = pages_for_large(size);
	size_t block = cell_pages_take(of_kind->scan, count, count, of_kind->is_cleared).start;

	if (block) {
		describe_large(block, count, kind);
		cells.blocks[block].shape = shape;
	}
	return block * PAGE_GRANULES;
}

static void use_granules(struct range granules, bool is_young)
{
	if (is_young)
		bitmap_set_range(cells.young, granules.start, granules.end);
	/* As in `claim`. The marker also reads the page's description once it has seen `used`. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	bitmap_set_range(cells.used, granules.start, granules.end);
	count_allocation(range_size(granules), is_young);
}

uintptr_t cell_make(unsigned int bin, size_t size, uint32_t shape)
{
	unsigned int kind = bin / CELL_CLASSES;
	bool is_young = !cells.kinds[kind].is_permanent;

	if (size > MAX_CELL)
		return 0;

	size_t first = bin_is_large(bin) ? make_large(kind, size, shape) : find_permanent(bin);
	size_t granules = cells.pages[first / PAGE_GRANULES].granules;

	if (!first)
		return 0;
	use_granules((struct range){ first, first + granules }, is_young);
	if (is_young)
		block_note_young(first / PAGE_GRANULES);
	return object_at(first);
}

static void forget(struct range memory)
{
	struct range granules = cell_granules(memory);

	if (bitmap_test(cells.young, granules.start)) {
		WRITE_ONCE(young.eden_used, left_of(young.eden_used, range_size(memory)));
		bitmap_clear_range(cells.young_pages, page_number(memory.start),
				   page_number(memory.end));
	}
	WRITE_ONCE(cell_space.used, cell_space.used - range_size(memory));
	bitmap_clear_range(cells.used, granules.start, granules.end);
	bitmap_clear_range(cells.young, granules.start, granules.end);
	bitmap_clear_range(heap.white, granules.start, granules.end);
	poison(memory);
}

void cell_destroy(struct range cell)
{
	const struct cell_page *page = cell_page_of(cell.start);
	size_t block = page_number(cell.start) - page->back;

	cell_revival_forget(cell);
	forget(cell);
	if (!page->inverse)
		cell_pages_free(page->scan, (struct range){ block, page_number(cell.end) });
	else if (!bitmap_test(cells.listed_blocks, block))
		push_block(block, 0);
}

bool cell_resize(struct range cell, size_t size)
{
	const struct cell_page page = *cell_page_of(cell.start);
	size_t block = page_number(cell.start), count = pages_for_large(size);
	size_t old_end = page_number(cell.end), end = block + count;

	if (end < old_end) {
		forget((struct range){ page_address(end), cell.end });
		cell_pages_free(page.scan, (struct range){ end, old_end });
	} else if (end > old_end) {
		if (size > MAX_CELL ||
		    !cell_pages_take_at(page.scan, (struct range){ old_end, end }))
			return false;

		/* They join the cell in its age and colour. They are zero, and so need no card. */
		struct range added = { old_end * PAGE_GRANULES, end * PAGE_GRANULES };

		use_granules(added, cell_bit(cells.young, cell.start));
		if (cell_bit(heap.white, cell.start))
			bitmap_set_range(heap.white, added.start, added.end);
	}
	describe_large(block, count, page.kind);
	if (cell_bit(cells.young, cell.start))
		block_note_young(block);
	return true;
}

static no_inline void poison_cells(const uint64_t *table, struct range granules)
{
	for_each_set_run(run, table, granules.start, granules.end)
		poison((struct range){ object_at(run.start), object_at(run.end) });
}

/* A sweep goes from the top down, which leaves the lists in address order. */
struct sweep {
	uint64_t *dead;
	size_t scarce_share; /* if it is larger, it stands for the useful share */
	bool unwatches; /* what becomes a place to allocate is about to be written again */
	size_t freed; /* granules */
	struct range emptied; /* adjacent pages, which are yet to be freed */
	enum cell_scan emptied_scan;
};

static void unwatch(const struct sweep *sweep, enum cell_scan scan, struct range pages)
{
	if (sweep->unwatches && scan_has_cards(scan))
		cards_note(&young_cards, memory_of_pages(pages));
}

static void free_emptied(struct sweep *sweep)
{
	if (!sweep->emptied.end)
		return;
	unwatch(sweep, sweep->emptied_scan, sweep->emptied);
	cell_pages_free(sweep->emptied_scan, sweep->emptied);
	sweep->emptied = (struct range){ 0 };
}

/* Near its limit the heap needs smaller holes too: unused ones take half of the room at most. */
static size_t scarce_share(void)
{
	size_t limit = cell_pages_allowed();

	return min_size(2 * limit / (left_of(limit, cell_space_old()) + 1), ANY_SHARE);
}

static bool is_useful(const struct sweep *sweep, const struct cell_page *page, size_t free)
{
	size_t share = page->scan == SCAN_NONE ? USEFUL_POINTER_FREE_SHARE : USEFUL_SHARE;

	if (cells.kinds[page->kind].is_permanent)
		return free;
	return free * max_size(share, sweep->scarce_share) >= cells.bins[page->bin].span;
}

static force_inline void sweep_block(struct sweep *sweep, size_t block)
{
	const struct cell_page *page = &cells.pages[block];
	struct range pages = { block, block + block_pages(page) };
	size_t left = 0, freed = 0;

	if (unlikely(options.stress))
		poison_cells(sweep->dead, block_granules(block));
	for (size_t word = pages.start * PAGE_WORDS; word < pages.end * PAGE_WORDS; word++) {
		uint64_t dead = sweep->dead[word];

		freed += __builtin_popcountll(dead);
		left += __builtin_popcountll(cells.used[word] &= ~dead);
		/* A revived cell can be both young and white. */
		if (cards_are_recorded(&cycle_cards) && heap.white[word])
			heap.white[word] &= ~dead;
		sweep->dead[word] = 0;
	}
	sweep->freed += freed;
	/* It was swept for its revived cells alone. */
	if (unlikely(bitmap_test(cells.listed_blocks, block)))
		return;
	if (!left) {
		if (pages.end != sweep->emptied.start || page->scan != sweep->emptied_scan) {
			free_emptied(sweep);
			sweep->emptied.end = pages.end;
			sweep->emptied_scan = page->scan;
		}
		sweep->emptied.start = block;
	} else if (page->inverse && is_useful(sweep, page, cells.bins[page->bin].span - left)) {
		push_block(block, cells.bins[page->bin].span - left);
		unwatch(sweep, page->scan, pages);
	}
}

static void end_sweep(struct sweep *sweep)
{
	free_emptied(sweep);
	WRITE_ONCE(cell_space.used, cell_space.used - sweep->freed * GRANULE);
	cell_space.reclaimed += sweep->freed * GRANULE;
}

void cell_sweep_young(void)
{
	struct sweep sweep = { cells.young, scarce_share(),
			       .unwatches = barrier_fault_cost(heap.barrier) };

	for (size_t word = bitmap_bytes(cells.page_limit) / sizeof(uint64_t); word--;)
		for (uint64_t *pages = &cells.young_pages[word]; *pages;) {
			size_t page = word * BITS_PER_WORD + floor_log2(*pages);

			*pages &= ~bit_mask(page);
			if (!cells.pages[page].back)
				sweep_block(&sweep, page);
		}
	end_sweep(&sweep);
	WRITE_ONCE(young.eden_used, 0);
}

void cell_whiten(void)
{
	for_each_set_bit(page, cells.young_pages, 0, cells.page_limit) {
		bitmap_clear(cells.young_pages, page);
		memset(&cells.young[page * PAGE_WORDS], 0, PAGE_WORDS * sizeof(uint64_t));
	}
	WRITE_ONCE(young.eden_used, 0);
	for_each_region(region, KIND(REGION_OLD)) {
		struct range words = region_words(region);

		/* Writes only what changes, so that the tables of free pages cost no memory. */
		for (size_t word = words.start; word < words.end; word++)
			if (cells.used[word])
				heap.white[word] = cells.used[word];
	}
	for_each_set_bit(block, cells.permanent_blocks, 0, cells.page_limit) {
		struct range granules = block_granules(block);

		bitmap_clear_range(heap.white, granules.start, granules.end);
		if (cells.pages[block].scan != SCAN_NONE)
			cards_queue(&cycle_cards, (struct range){ object_at(granules.start),
								  object_at(granules.end) });
	}
}

void cell_unwhiten(void)
{
	if (cards_are_recorded(&cycle_cards))
		bitmap_clear_range(heap.white, 0, cells.page_limit * PAGE_GRANULES);
	cards_stop(&cycle_cards);
}

void cell_sweep_white(bool thorough)
{
	struct sweep sweep = { heap.white, .scarce_share = thorough ? ANY_SHARE : scarce_share() };

	for (size_t bin = 0; bin < CELL_BINS; bin++)
		if (cells.bins[bin].first_listed)
			cells.bins[bin].first_listed = 0;
	bitmap_clear_range(cells.listed_blocks, 0, cells.page_limit);
	cell_space.listed = cell_space.large_pointer_free = 0;
	for (size_t page = cells.page_limit; page--;) {
		page -= cells.pages[page].back;
		if (!cells.pages[page].granules)
			continue;
		sweep_block(&sweep, page);
		if (!cells.pages[page].inverse && cells.pages[page].scan == SCAN_NONE &&
		    bitmap_test(cells.used, page * PAGE_GRANULES))
			cell_space.large_pointer_free += cells.pages[page].granules * GRANULE;
	}
	end_sweep(&sweep);
}
