/* SPDX-License-Identifier: MIT */
/* The free memory between the objects of a region that a collection has just left. */
#pragma once
#include "heap/object.h"
#include "os/os.h"

/* Releasing less is not worth a system call and a split huge page. */
#define WIDE_GAP (16 * KIB)

/* What may be released of a wide gap: an old gap's first granule links it into a free list. */
static inline struct range gap_pages(struct range gap)
{
	return (struct range){ align_up(gap.start + GRANULE, OS_PAGE_SIZE),
			       align_down(gap.end, OS_PAGE_SIZE) };
}

/* Visits the gaps of `least` bytes or more. Every object of the region must have its start bit. */
void region_each_gap(const struct region *region, size_t least,
		     void (*visit)(struct range gap, void *argument), void *argument);

/* Gives the pages of all wide gaps back to the kernel, so that a pin keeps little but itself. */
void gaps_release(void);
