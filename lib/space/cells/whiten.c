// SPDX-License-Identifier: MIT
#include "space/cells/whiten.h"
#include "heap/cards.h"
#include "space/cells/pages.h"

static size_t next_page, whitened_granules;

void cell_begin_whitening(void)
{
	cells_count_trace();
	cards_start(&cycle_cards);
	WRITE_ONCE(heap.stage, STAGE_WHITENS);
	next_page = whitened_granules = 0;
}

/* Writes only what changes, so that the tables of free pages cost no memory. */
static size_t whiten_page(size_t page)
{
	size_t granules = 0;

	for (size_t word = page * PAGE_WORDS, end = word + PAGE_WORDS; word < end; word++) {
		/* Acquire: see claim() in blocks.c. */
		uint64_t used = load_acquire(cells.used[word]);
		uint64_t old = used & ~READ_ONCE(cells.young[word]);

		if (!old)
			continue;
		if (likely(!cells.kinds[cells.pages[page].kind].is_permanent))
			WRITE_ONCE(heap.white[word], old);
		else if (cells.pages[page].scan != SCAN_NONE)
			cards_queue(&cycle_cards,
				    memory_of_pages((struct range){ page, page + 1 }));
		granules += __builtin_popcountll(old);
	}
	return granules;
}

/* A block that is being made may be half described, but it has no old cell. */
static bool is_inside_block(size_t page)
{
	return page < READ_ONCE(cells.page_limit) && READ_ONCE(cells.pages[page].back);
}

/* A step ends between two blocks, since a cell must not be white in part. */
bool cell_whiten(size_t pages)
{
	size_t page = next_page, granules = 0;

	/* This block was made since the last step, or has grown in its own colour. */
	while (is_inside_block(page))
		page++;
	for (size_t end = page + min_size(pages, left_of(READ_ONCE(cells.page_limit), page));
	     page < end || is_inside_block(page); page++)
		granules += whiten_page(page);
	next_page = page;
	whitened_granules += granules;
	if (page < READ_ONCE(cells.page_limit))
		return false;
	WRITE_ONCE(heap.stage, STAGE_IDLE);
	return true;
}

size_t cell_whitened_bytes(void)
{
	return whitened_granules * CELL_GRANULE;
}

void cell_unwhiten(void)
{
	if (cards_are_recorded(&cycle_cards))
		bitmap_clear_range(heap.white, 0, cells.page_limit * PAGE_GRANULES);
	cards_stop(&cycle_cards);
	WRITE_ONCE(heap.stage, STAGE_IDLE);
}
