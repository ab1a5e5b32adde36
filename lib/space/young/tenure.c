// SPDX-License-Identifier: MIT
/* Where nearly all young objects survive, it is cheaper not to ask which. */
#include "heap/cards.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/workers.h"

static size_t tenured;

/* Gives the objects of the buffer that begins there their start bits, and returns their end. */
static uintptr_t add_buffer(const struct region *region, uintptr_t cell)
{
	struct start_writer starts = { 0 };
	const uintptr_t top = region->top;

	do {
		starts_add(&starts, cell + HEADER_SIZE);
		cell += header_cell_size(*header_at(cell));
	} while (cell < top && *header_at(cell));
	starts_flush(&starts);
	return cell;
}

static void tenure(struct region *region)
{
	struct range granules = region_granules(region);
	size_t live = 0;

	for (size_t next = granules.start;
	     (next = bitmap_next_set(heap.starts, next, granules.end)) < granules.end;) {
		uintptr_t cell = object_at(next) - HEADER_SIZE;

		if (!*header_at(cell)) {
			bitmap_clear(heap.starts, next);
			continue;
		}

		uintptr_t end = add_buffer(region, cell);

		live += end - cell;
		next = granule_of(end);
	}
	if (!live) {
		region_free(region);
		return;
	}

	bool is_newest =
		region->kind == REGION_EDEN && region->top < region_cells(region).end - KIB;

	region->live = live;
	region_convert(region, REGION_OLD);
	cards_note_arrival(region_range(region));
	/* Its last objects are still being filled in, and one fault would split its huge page. */
	if (is_newest)
		cards_note(&young_cards, region_range(region));
	if (live < heap.region_size / 8 * 7)
		old_sweep(region);
	__atomic_fetch_add(&tenured, live, __ATOMIC_RELAXED);
}

size_t tenure_in_place(void)
{
	tenured = 0;
	young_begin_collection();
	cards_forget_remembered();
	workers_each_region(YOUNG_KINDS, tenure);
	/* No card tells of the pointers that young objects have to them. */
	for_each_region(region, KIND(REGION_LARGE))
		region->is_reclaim_candidate = false;
	return tenured;
}
