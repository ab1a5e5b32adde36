/* SPDX-License-Identifier: MIT */
/*
 * Promotion into holes under WIDE_HOLE. They are bits in heap.small_holes, so a sweep that finds
 * them dirties no page, and one worker fills those of a region in address order, without a lock.
 */
#pragma once
#include "heap/object.h"

/* One worker's, in a pause that has harvested. It starts zeroed. */
struct recycler {
	struct region *region;
	struct range hole;
	uintptr_t first_cell, end_of_cells;
	size_t filled, skipped;
	struct start_writer starts;
};

/*
 * Declares the cells of the last hole, up to `top`, as objects. Returns the next hole of `wanted`
 * bytes if one is near, or else a smaller one, which is empty if that pool has none left.
 */
struct range recycler_next(struct recycler *recycler, uintptr_t top, unsigned int holds,
			   size_t wanted);
/* Declares them likewise, and leaves the rest of the region to another. */
void recycler_close(struct recycler *recycler, uintptr_t top);
