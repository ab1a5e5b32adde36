/* SPDX-License-Identifier: MIT */
/* The free memory between the objects of a region that a collection has just left. */
#pragma once
#include "heap/object.h"
#include "os/os.h"

/* Releasing less is not worth a system call and a split huge page. */
#define WIDE_GAP (16 * KIB)

/* What may be released of a wide gap. */
static inline struct range gap_pages(struct range gap)
{
	return (struct range){ align_up(gap.start, OS_PAGE_SIZE),
			       align_down(gap.end, OS_PAGE_SIZE) };
}

/*
 * The first gap of `least` bytes or more, from the start of a cell on; or an empty range. Every
 * object of the region must have its start bit.
 */
struct range next_gap(const struct region *region, uintptr_t from, size_t least);

#define for_each_gap(gap, region, least)                                                        \
	for (struct range gap = next_gap(region, region_cells(region).start, least); (gap).end; \
	     (gap) = next_gap(region, (gap).end, least))

/* Gives the pages of all wide gaps back to the kernel, so that a pin keeps little but itself. */
void gaps_release(void);
