// SPDX-License-Identifier: MIT
/* What the verifier checks only of cells. The caches are retired. */
#include "heap/cards.h"
#include "heap/cell_layout.h"
#include "space/cells/blocks.h"
#include "space/cells/revival.h"
#include "trace/binding.h"
#include "verify/census.h"

#include <string.h>

/*
 * Granules that a word of an old cell may point to only by chance: they were free at the last
 * pause, or the program could free them. No card tells of a cell that is made there.
 */
static uint64_t *stale, *stale_before;

static void find_address(uintptr_t value, bool is_in_old_cell)
{
	if (!cell_exists(value) ||
	    (is_in_old_cell && cell_is_young(value) && cell_bit(stale, value)))
		return;

	struct range cell = cell_around(value);

	if (is_valid_offset(value - cell.start))
		census_reach(cell.start);
}

static void find_value(uintptr_t value, void *is_in_old_cell)
{
	find_address(value, *(bool *)is_in_old_cell);
	if (filled_cell_before(value))
		find_address(value - 1, *(bool *)is_in_old_cell);
}

static void find_reported(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	census_reach(cell_model.around(range.start + 1));
}

static bool has_ambiguous_cards(uintptr_t cell)
{
	enum cell_scan scan = cell_page_of(cell)->scan;

	return scan != SCAN_NONE && scan < SCAN_BY_CLIENT;
}

static void follow_ambiguous(uintptr_t object)
{
	struct range cell = cell_around(object);

	if (has_ambiguous_cards(object))
		cell_each_value(cell, cell, find_value, &(bool){ !cell_is_young(object) });
	else if (cell_page_of(object)->scan == SCAN_BY_CLIENT)
		binding->scan_cell(cell, &(struct root_visitor){ .bounds = heap_range(),
								 .visit = find_reported });
}

static bool can_be_freed_at_once(uintptr_t address)
{
	const struct cell_page *page = cell_page_of(address);

	return !page->inverse || cells.kinds[page->kind].is_permanent;
}

static void note_if_stale(uintptr_t value, void *is_in_revived_cell)
{
	if (range_contains(heap_range(), value) &&
	    (!cell_exists(value) || can_be_freed_at_once(value) ||
	     (!*(bool *)is_in_revived_cell && cell_is_revived(value) &&
	      cell_bit(stale_before, value))))
		bitmap_set(stale, cell_granule(value));
}

static void note_stale_value(uintptr_t value, void *is_in_revived_cell)
{
	note_if_stale(value, is_in_revived_cell);
	if (cells.filled_page_count)
		note_if_stale(value - 1, is_in_revived_cell);
}

static void note_stale_words(struct range cell, void *unused)
{
	(void)unused;
	if (has_ambiguous_cards(cell.start))
		cell_each_value(cell, cell, note_stale_value,
				&(bool){ cell_is_revived(cell.start) });
}

static void check_after_pause(size_t granules)
{
	if (bitmap_count(cells.young, 0, granules) * CELL_GRANULE != young.eden_used)
		fatal("verify: the young objects after a pause are not those that are counted");
	if (!cards_are_recorded(&closed_cards) && !cells.closed_are_dead &&
	    bitmap_count(cells.closed, 0, granules))
		fatal("verify: an object is still closed after a young collection");
	memcpy(stale_before, stale, granules / 8);
	/* A cell that was made there has yet to meet the end of a collection. */
	for (size_t word = 0; word < granules / BITS_PER_WORD; word++)
		stale[word] &= cells.young[word] | cells.closed[word];
	each_old_cell(NULL, note_stale_words, NULL);
}

static void add_cell(struct range cell)
{
	struct range granules = cell_granules(cell);
	const struct cell_page *page = cell_page_of(cell.start);

	if (bitmap_next_clear(cells.used, granules.start, granules.end) != granules.end)
		fatal("verify: a part of the object at %p is free", (void *)cell.start);
	if (page->inverse && cells.bins[page->bin].has_shapes) {
		size_t type = *cell_shape(cell.start) >> 1;

		if (type >= MAX_TYPES || !type_table[type])
			census_fault(cell.start,
				     "its type is damaged; was its block's last object overrun?");
	}
	bitmap_set(census.objects, granules.start);
	if (cells.kinds[page->kind].is_permanent)
		bitmap_set(census.roots, granules.start);
}

static void take(bool is_after)
{
	size_t granules = cells.page_limit * PAGE_GRANULES, bytes = 0;

	if (!stale) {
		stale = census_set_new();
		stale_before = census_set_new();
	}
	for (size_t at = 0; (at = bitmap_next_set(cells.used, at, granules)) < granules;) {
		struct range cell = cell_around(granule_address(at));

		if (cell.start != granule_address(at))
			fatal("verify: %p is in use, and starts no object",
			      (void *)granule_address(at));
		if (cell_exists(cell.start))
			add_cell(cell);
		bytes += range_size(cell);
		at = cell_granule(cell.end);
	}
	if (bytes != cell_space.used)
		fatal("verify: objects take %zu bytes, and %zu are counted", bytes,
		      cell_space.used);
	if (is_after)
		check_after_pause(granules);
}

static void add_root(uintptr_t cell, void *roots)
{
	set_add(roots, cell);
}

static void add_roots(struct range range, bool is_inferred)
{
	cell_model.each_held(range, is_inferred, add_root, census.roots);
}

const struct census_layout census_of_cells = { .take = take,
					       .add_roots = add_roots,
					       .follow_ambiguous = follow_ambiguous };
