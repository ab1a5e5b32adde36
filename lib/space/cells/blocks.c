// SPDX-License-Identifier: MIT
#include "space/cells/blocks.h"
#include "heap/regions.h"
#include "space/cells/pages.h"
#include "space/cells/revival.h"

#include <string.h>

struct cell_space cell_space;

void cell_list_block(size_t block, size_t free_granules)
{
	struct cell_bin *bin = &cells.bins[cells.pages[block].bin];

	bitmap_set(cells.listed_blocks, block);
	cells.blocks[block].next = bin->first_listed;
	bin->first_listed = block;
	cell_space.listed += free_granules * CELL_GRANULE;
}

static size_t pop_block(struct cell_bin *bin)
{
	size_t block = bin->first_listed;

	bin->first_listed = cells.blocks[block].next;
	bitmap_clear(cells.listed_blocks, block);
	return block;
}

/* A slice may read any page's entry meanwhile, but relies only on those of used cells. */
static force_inline void describe(size_t block, size_t count, struct cell_page page)
{
	for (size_t back = 0; back < count; back++) {
		struct cell_page *entry = &cells.pages[block + back];

		WRITE_ONCE(entry->granules, page.granules);
		WRITE_ONCE(entry->back, back);
		WRITE_ONCE(entry->inverse, page.inverse);
		WRITE_ONCE(entry->bin, page.bin);
		WRITE_ONCE(entry->kind, page.kind);
		WRITE_ONCE(entry->scan, page.scan);
	}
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
	WRITE_ONCE(cell_space.used, cell_space.used + granules * CELL_GRANULE);
	WRITE_ONCE(cell_space.allocated, cell_space.allocated + granules * CELL_GRANULE);
	WRITE_ONCE(young.eden_used, young.eden_used + (is_young ? granules * CELL_GRANULE : 0));
}

/*
 * The marker reads `used`, and then `young` and `is_claimed`. So with this order it never scans a
 * cell whose memory has yet to be cleared. Returns how many granules it took.
 */
static force_inline size_t claim(size_t block, size_t span)
{
	uint64_t *used = &cells.used[block * PAGE_WORDS], *fresh = &cells.young[block * PAGE_WORDS];
	size_t count = 0;

	WRITE_ONCE(cells.blocks[block].is_claimed, true);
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
		cell_pages_expect_stores(
			(struct range){ bin->first_listed, bin->first_listed + bin->pages });
		last = pop_block(bin);
		granules += claim(last, bin->span);
	} while (bin->first_listed && granules * CELL_GRANULE < bytes);
	cells.blocks[last].next = 0;
	cell_space.listed = left_of(cell_space.listed, granules * CELL_GRANULE);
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
	cell_pages_expect_stores(pages);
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
	WRITE_ONCE(cell_space.used, cell_space.used - count * CELL_GRANULE);
	WRITE_ONCE(young.eden_used, left_of(young.eden_used, count * CELL_GRANULE));
}

/* Returns the first, or 0. */
static uintptr_t link_free_cells(size_t block, const struct cell_bin *bin)
{
	struct range granules = block_granules(block);
	uintptr_t first = flip_link(0), *link = &first;

	for_each_clear_run(run, cells.used, granules.start, granules.end) {
		if (cells.kinds[bin->kind].is_cleared)
			cells_zero((struct range){ granule_address(run.start),
						   granule_address(run.end) });
		for (size_t at = run.start; at < run.end; at += bin->granules) {
			*link = flip_link(granule_address(at));
			link = heap_memory(granule_address(at));
		}
		*link = flip_link(0);
		/* Last, as in `claim`. */
		bitmap_set_range(cells.used, run.start, run.end);
		WRITE_ONCE(cell_space.used, cell_space.used + range_size(run) * CELL_GRANULE);
	}
	return flip_link(first);
}

uintptr_t cell_claim_permanent(unsigned int index)
{
	struct cell_bin *bin = defined_bin(index);
	uintptr_t first = 0;

	while (!first) {
		size_t block = bin->first_listed ? pop_block(bin) : make_blocks(index, 0).start;

		if (!block)
			break;
		first = link_free_cells(block, bin);
	}
	return first;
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
	/* Last, as in `claim`. The marker reads the page's description once it has seen `used`. */
	bitmap_set_range(cells.used, granules.start, granules.end);
	count_allocation(range_size(granules), is_young);
	if (is_young)
		WRITE_ONCE(cell_space.young_large,
			   cell_space.young_large + range_size(granules) * CELL_GRANULE);
}

uintptr_t cell_make(unsigned int bin, size_t size, uint32_t shape)
{
	unsigned int kind = bin / CELL_CLASSES;
	bool is_young = !cells.kinds[kind].is_permanent;

	if (size > MAX_CELL)
		return 0;

	size_t first = make_large(kind, size, shape);
	size_t granules = cells.pages[first / PAGE_GRANULES].granules;

	if (!first)
		return 0;
	use_granules((struct range){ first, first + granules }, is_young);
	if (is_young)
		block_note_young(first / PAGE_GRANULES);
	return granule_address(first);
}

/* All granules of a cell have the same bits. */
static void forget(struct range memory)
{
	struct range granules = cell_granules(memory);

	bitmap_clear_range(cells.used, granules.start, granules.end);
	WRITE_ONCE(cell_space.used, cell_space.used - range_size(memory));
	if (bitmap_test(cells.young, granules.start)) {
		WRITE_ONCE(young.eden_used, left_of(young.eden_used, range_size(memory)));
		WRITE_ONCE(cell_space.young_large,
			   left_of(cell_space.young_large, range_size(memory)));
		bitmap_clear_range(cells.young, granules.start, granules.end);
	} else if (!cells.kinds[cell_page_of(memory.start)->kind].is_permanent) {
		WRITE_ONCE(cell_space.freed_old_large,
			   cell_space.freed_old_large + range_size(memory));
	}
	if (bitmap_test(cells.closed, granules.start)) {
		WRITE_ONCE(cell_space.closed, left_of(cell_space.closed, range_size(memory)));
		bitmap_clear_range(cells.closed, granules.start, granules.end);
	}
	if (bitmap_test(heap.white, granules.start))
		bitmap_clear_range(heap.white, granules.start, granules.end);
	if (!cell_page_of(memory.start)->inverse) {
		bitmap_clear_range(cells.young_pages, page_number(memory.start),
				   page_number(memory.end));
		bitmap_clear_range(cells.closed_pages, page_number(memory.start),
				   page_number(memory.end));
	}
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
		cell_list_block(block, 0);
}

bool cell_resize(struct range cell, size_t size)
{
	const struct cell_page page = *cell_page_of(cell.start);
	size_t block = page_number(cell.start), count = pages_for_large(size);
	size_t old_end = page_number(cell.end), end = block + count;

	if (cell_bit(cells.closed, cell.start) || cell_is_revived(cell.start))
		return false;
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

static void swap_tables(uint64_t **one, uint64_t **other)
{
	uint64_t *first = *one;

	*one = *other;
	*other = first;
}

static void empty_eden(void)
{
	WRITE_ONCE(young.eden_used, 0);
	WRITE_ONCE(cell_space.young_large, 0);
	WRITE_ONCE(cell_space.freed_old_large, 0);
}

void cell_close_nursery(void)
{
	ASSERT(!cells.closed_are_dead);
	cells_count_trace();
	swap_tables(&cells.young, &cells.closed);
	swap_tables(&cells.young_pages, &cells.closed_pages);
	WRITE_ONCE(cell_space.closed, young.eden_used);
	empty_eden();
}

void cell_reopen_nursery(void)
{
	for_each_set_bit(page, cells.closed_pages, 0, cells.page_limit) {
		bitmap_clear(cells.closed_pages, page);
		bitmap_set(cells.young_pages, page);
		for (size_t word = page * PAGE_WORDS; word < (page + 1) * PAGE_WORDS; word++) {
			cells.young[word] |= cells.closed[word];
			WRITE_ONCE(young.eden_used,
				   young.eden_used +
					   CELL_GRANULE * __builtin_popcountll(cells.closed[word]));
			cells.closed[word] = 0;
		}
	}
	WRITE_ONCE(cell_space.closed, 0);
}

static void clear_on_pages(uint64_t *table, const uint64_t *pages)
{
	for_each_set_run(run, pages, 0, cells.page_limit)
		memset(&table[run.start * PAGE_WORDS], 0,
		       range_size(run) * PAGE_WORDS * sizeof(*table));
}

/* A stray word could keep any of them, so all that follows copes with the dead ones. */
void cell_keep_all_closed(void)
{
	clear_on_pages(cells.closed, cells.closed_pages);
}

/* One page stands for those in its word of the bitmap, so a large nursery takes little time too. */
size_t cell_estimate_closed(void)
{
	size_t granules = 0;

	for (size_t page = 0; (page = bitmap_next_set(cells.closed_pages, page, cells.page_limit)) <
			      cells.page_limit;
	     page = align_up(page + 1, BITS_PER_WORD))
		granules += __builtin_popcountll(cells.closed_pages[page / BITS_PER_WORD]) *
			    bitmap_count(cells.closed, page * PAGE_GRANULES,
					 (page + 1) * PAGE_GRANULES);
	return granules * CELL_GRANULE;
}

void cell_promote_all(void)
{
	clear_on_pages(cells.young, cells.young_pages);
	for_each_set_run(run, cells.young_pages, 0, cells.page_limit)
		bitmap_clear_range(cells.young_pages, run.start, run.end);
	empty_eden();
}
