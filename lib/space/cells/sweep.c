// SPDX-License-Identifier: MIT
#include "space/cells/sweep.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"

/*
 * A block is used again if one part in so many of it is free. Each young collection scans the old
 * cells of the blocks that were allocated from, unless they have no pointers.
 */
enum { USEFUL_SHARE = 4, USEFUL_POINTER_FREE_SHARE = 8, ANY_SHARE = 1 << 30 };

/* Each has swept the pages from this one on. */
static size_t young_end, white_end;
static bool is_thorough;
static size_t white_freed, large_pointer_free;

static no_inline void poison_cells(const uint64_t *table, struct range granules)
{
	for_each_set_run(run, table, granules.start, granules.end)
		poison((struct range){ granule_address(run.start), granule_address(run.end) });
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
	for (size_t word = pages.start * PAGE_WORDS, end = pages.end * PAGE_WORDS; word < end;
	     word++) {
		uint64_t dead = sweep->dead[word], used = cells.used[word] & ~dead;

		freed += __builtin_popcountll(dead);
		left += __builtin_popcountll(used);
		WRITE_ONCE(cells.used[word], used);
		/* A revived cell can be both young and white. */
		if (cards_are_recorded(&cycle_cards) && heap.white[word])
			WRITE_ONCE(heap.white[word], heap.white[word] & ~dead);
		/* Release: see cell_exists. */
		if (dead)
			store_release(sweep->dead[word], 0);
	}
	sweep->freed += freed;
	/* Allocation has it, or it has cells for a later sweep of young ones. */
	if (bitmap_test(cells.listed_blocks, block) || bitmap_test(cells.young_pages, block) ||
	    bitmap_test(cells.closed_pages, block))
		return;
	if (!left) {
		if (pages.end != sweep->emptied.start || page->scan != sweep->emptied_scan) {
			free_emptied(sweep);
			sweep->emptied.end = pages.end;
			sweep->emptied_scan = page->scan;
		}
		sweep->emptied.start = block;
	} else if (page->inverse && is_useful(sweep, page, cells.bins[page->bin].span - left)) {
		cell_list_block(block, cells.bins[page->bin].span - left);
		unwatch(sweep, page->scan, pages);
	}
}

/* Returns the bytes that it has freed. */
static size_t end_step(struct sweep *sweep)
{
	free_emptied(sweep);
	WRITE_ONCE(cell_space.used, cell_space.used - sweep->freed * CELL_GRANULE);
	cell_space.reclaimed += sweep->freed * CELL_GRANULE;
	return sweep->freed * CELL_GRANULE;
}

void cell_condemn(struct range run)
{
	ASSERT(!cells.closed_are_dead && !cell_space.closed);
	bitmap_set_range(cells.closed, cell_granule(run.start), cell_granule(run.end));
	bitmap_set(cells.closed_pages, page_number(run.start) - cell_page_of(run.start)->back);
}

void cell_pardon(struct range cell)
{
	bitmap_clear_range(cells.closed, cell_granule(cell.start), cell_granule(cell.end));
}

void cell_begin_young_sweep(void)
{
	WRITE_ONCE(cells.closed_are_dead, true);
	young_end = cells.page_limit;
}

bool cell_sweep_young(size_t pages)
{
	if (!cells.closed_are_dead)
		return true;

	struct sweep sweep = { cells.closed, scarce_share(),
			       .unwatches = heap.is_paused && barrier_fault_cost(heap.barrier) };

	while (young_end && pages) {
		size_t word = (young_end - 1) / BITS_PER_WORD;

		for (uint64_t *left = &cells.closed_pages[word]; *left; pages -= !!pages) {
			size_t page = word * BITS_PER_WORD + floor_log2(*left);

			*left &= ~bit_mask(page);
			if (!cells.pages[page].back)
				sweep_block(&sweep, page);
		}
		young_end = word * BITS_PER_WORD;
	}
	WRITE_ONCE(cell_space.closed, left_of(cell_space.closed, end_step(&sweep)));
	WRITE_ONCE(cells.closed_are_dead, young_end);
	return !young_end;
}

void cell_begin_white_sweep(bool thorough)
{
	for (size_t bin = 0; bin < CELL_BINS; bin++)
		if (cells.bins[bin].first_listed)
			cells.bins[bin].first_listed = 0;
	bitmap_clear_range(cells.listed_blocks, 0, cells.page_limit);
	cell_space.listed = white_freed = large_pointer_free = 0;
	WRITE_ONCE(cells.white_are_dead, true);
	white_end = cells.page_limit;
	is_thorough = thorough;
}

/* A block that was made since the last step may lie across white_end. It has no white cell. */
bool cell_sweep_white(size_t pages)
{
	if (!cells.white_are_dead)
		return true;

	struct sweep sweep = { heap.white,
			       .scarce_share = is_thorough ? ANY_SHARE : scarce_share() };

	for (size_t stop = left_of(white_end, pages); white_end > stop;) {
		white_end -= 1 + cells.pages[white_end - 1].back;

		const struct cell_page *page = &cells.pages[white_end];

		if (!page->granules)
			continue;
		sweep_block(&sweep, white_end);
		if (!page->inverse && page->scan == SCAN_NONE &&
		    bitmap_test(cells.used, white_end * PAGE_GRANULES))
			large_pointer_free += page->granules * CELL_GRANULE;
	}
	white_freed += end_step(&sweep);
	if (!white_end)
		cell_space.large_pointer_free = large_pointer_free;
	WRITE_ONCE(cells.white_are_dead, white_end);
	return !white_end;
}

size_t cell_sweep_left(void)
{
	return young_end + white_end;
}

size_t cell_white_freed(void)
{
	return white_freed;
}
