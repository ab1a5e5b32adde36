// SPDX-License-Identifier: MIT
#include "space/old/recycler.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "space/old/survey.h"

/* What one cell may pass over, which is of no use until the next sweep. */
#define MOST_SKIPPED ((size_t)512)

static void declare_cells(struct recycler *recycler, uintptr_t top)
{
	uintptr_t cell = recycler->hole.start;

	if (cell == top)
		return;
	recycler->first_cell = recycler->first_cell ? recycler->first_cell : cell;
	recycler->end_of_cells = top;
	recycler->filled += top - cell;
	for (; cell < top; cell += header_cell_size(*header_at(cell)))
		starts_add(&recycler->starts, cell + HEADER_SIZE);
}

/* `resume` is where its holes go on, or 0. */
static void leave_region(struct recycler *recycler, uintptr_t resume)
{
	struct region *region = recycler->region;

	starts_flush(&recycler->starts);
	if (recycler->filled && region_is_tracked(region))
		cards_note_arrival((struct range){ recycler->first_cell, recycler->end_of_cells });
	__atomic_fetch_add(&region->live, recycler->filled, __ATOMIC_RELAXED);
	old_return_recycled(region, recycler->filled + recycler->skipped, resume);
	*recycler = (struct recycler){ 0 };
}

/* Returns false if the pool has no more. */
static bool advance(struct recycler *recycler, unsigned int holds)
{
	for (;;) {
		if (recycler->region) {
			recycler->hole = next_small_hole(recycler->region, recycler->hole.end);
			if (range_size(recycler->hole))
				return true;
			leave_region(recycler, 0);
		}
		recycler->region = old_take_recycled(holds);
		if (!recycler->region)
			return false;
		recycler->hole.end =
			region_range(recycler->region).start + recycler->region->first_small_hole;
		region_expect_stores(recycler->region);
	}
}

struct range recycler_next(struct recycler *recycler, uintptr_t top, unsigned int holds,
			   size_t wanted)
{
	size_t rest = 0, skipped = 0;

	if (recycler->region) {
		declare_cells(recycler, top);
		rest = recycler->hole.end - top;
	}
	do {
		recycler->skipped += rest;
		skipped += rest;
		if (!advance(recycler, holds))
			return (struct range){ 0 };
		rest = range_size(recycler->hole);
	} while (rest < wanted && skipped < MOST_SKIPPED);
	/* The processor does not foresee stores that skip about. */
	for (size_t ahead = 8; ahead < 12; ahead++)
		prefetch(recycler->hole.start + ahead * CACHE_LINE);
	return recycler->hole;
}

void recycler_close(struct recycler *recycler, uintptr_t top)
{
	if (!recycler->region)
		return;
	declare_cells(recycler, top);
	leave_region(recycler, top);
}
