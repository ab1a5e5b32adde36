// SPDX-License-Identifier: MIT
/* Where nearly all young objects survive, it is cheaper not to ask which. */
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/workers.h"

static size_t tenured;

static void tenure(struct region *region)
{
	struct range granules = region_granules(region);
	struct start_writer starts = { 0 };
	size_t live = 0;

	/* An empty buffer has a start bit too. */
	for_each_set_bit(granule, heap.starts, granules.start, granules.end)
		if (!*header_of(object_at(granule)))
			bitmap_clear(heap.starts, granule);
	for_each_young_object(object, region) {
		const uint64_t header = *header_of(object);
		const size_t size = header_cell_size(header);

		starts_add(&starts, object);
		live += size;
		/* In a run of equal objects, no load has to wait for the size in the last. */
		while (object - HEADER_SIZE + size < region->top &&
		       *header_of(object + size) == header) {
			starts_add(&starts, object += size);
			live += size;
		}
	}
	starts_flush(&starts);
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
