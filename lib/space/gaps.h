/* SPDX-License-Identifier: MIT */
/* The free memory between the objects of a region that a collection has just left. */
#pragma once
#include "heap/heap.h"

/* Visits the gaps of `least` bytes or more. Every object of the region must have its start bit. */
void region_each_gap(const struct region *region, size_t least,
		     void (*visit)(struct range gap, void *argument), void *argument);

/* Gives the pages of all wide gaps back to the kernel, so that a pin keeps little but itself. */
void gaps_release(void);
