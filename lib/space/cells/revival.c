// SPDX-License-Identifier: MIT
#include "space/cells/revival.h"
#include "heap/cards.h"
#include "space/cells/pages.h"

static uint64_t *revived; /* a bit for each granule */
static uint64_t *blocks; /* a bit at the first page of each that may have some */
static bool has_expired;

void cell_revival_open(void)
{
	revived = heap_table_open(1, CELL_GRANULE);
	blocks = cell_page_bitmap();
}

bool cell_client_blocks_exist(void)
{
	return bitmap_next_set(cells.client_blocks, 0, cells.page_limit) < cells.page_limit;
}

bool cell_is_revived(uintptr_t address)
{
	return cell_bit(revived, address);
}

void cell_revival_forget(struct range cell)
{
	if (!cell_is_revived(cell.start))
		return;

	size_t block = page_number(cell.start) - cell_page_of(cell.start)->back;
	struct range all = block_granules(block);

	bitmap_clear_range(revived, cell_granule(cell.start), cell_granule(cell.end));
	/* The block may be freed with its last cell. */
	if (bitmap_next_set(revived, all.start, all.end) == all.end)
		bitmap_clear(blocks, block);
}

/* The words of a table of granules that cover a block. */
static struct range words_of_block(size_t block)
{
	return (struct range){ block * PAGE_WORDS,
			       (block + block_pages(&cells.pages[block])) * PAGE_WORDS };
}

static void empty_into(uint64_t *table)
{
	for_each_set_bit(block, blocks, 0, cells.page_limit) {
		struct range words = words_of_block(block);

		for (size_t word = words.start; word < words.end; word++) {
			if (table)
				table[word] |= revived[word];
			revived[word] = 0;
		}
		bitmap_clear(blocks, block);
	}
}

void cell_revival_expire(void)
{
	has_expired = false;
	for_each_set_bit(block, blocks, 0, cells.page_limit) {
		block_note_young(block);
		has_expired = true;
	}
	empty_into(cells.young);
}

bool cell_revival_has_expired(void)
{
	return has_expired;
}

static void add_block(size_t block, const uint64_t *unreached)
{
	struct range words = words_of_block(block);

	for (size_t word = words.start; word < words.end; word++)
		if (unreached[word]) {
			revived[word] |= unreached[word];
			bitmap_set(blocks, block);
		}
}

void cell_revival_begin(bool only_young)
{
	if (only_young) {
		for_each_set_bit(page, cells.closed_pages, 0, cells.page_limit)
			if (!cells.pages[page].back)
				add_block(page, cells.closed);
		return;
	}
	for (size_t page = 0; page < cells.page_limit; page++)
		if (cells.pages[page].granules && !cells.pages[page].back)
			add_block(page, heap.white);
}

bool cell_revival_end(bool only_young)
{
	const uint64_t *dead = only_young ? cells.closed : heap.white;
	bool is_needed = false;

	for_each_set_bit(block, blocks, 0, cells.page_limit) {
		struct range words = words_of_block(block);
		uint64_t left = 0;

		for (size_t word = words.start; word < words.end; word++)
			left |= revived[word] &= ~dead[word];
		if (left)
			is_needed |= cells.pages[block].scan == SCAN_BY_CLIENT;
		else
			bitmap_clear(blocks, block);
	}
	if (!is_needed)
		empty_into(NULL);
	return is_needed;
}

/* Mark procedures know only plain pointers. Few words lead there, so that is asked first. */
static bool leads_to_revived(uintptr_t card)
{
	const struct range cells_range = { heap.base, page_address(cells.page_limit) };

	if (!scan_has_cards(cell_page_of(card)->scan))
		return false;
	for (uintptr_t chunk = card; chunk < card + OS_PAGE_SIZE;
	     chunk += BITS_PER_WORD * SLOT_WIDE)
		for (uint64_t hits = slots_filter(chunk, SLOT_WIDE, BITS_PER_WORD, cells_range);
		     hits; hits &= hits - 1) {
			uintptr_t word = chunk + (size_t)__builtin_ctzll(hits) * SLOT_WIDE;

			if (cell_bit(revived, ambiguous_load(word)) &&
			    bitmap_test(cells.used, cell_granule(word)) &&
			    !bitmap_test(revived, cell_granule(word)))
				return true;
		}
	return false;
}

static bool is_any_revived(void)
{
	return bitmap_next_set(blocks, 0, cells.page_limit) < cells.page_limit;
}

/*
 * The harvest may repeat the pause's first. To remember all of it would keep those cards dirty. The
 * marker gets all: a mark procedure need not push a pointer that it copies, and the program may
 * drop the original before the marker has come to it.
 */
void cell_revival_harvest(void)
{
	cards_harvest_again(is_any_revived() ? leads_to_revived : NULL);
}

void cell_revival_note_stores(void)
{
	if (is_any_revived() || (cards_are_recorded(&cycle_cards) && cell_client_blocks_exist()))
		cell_revival_harvest();
}
