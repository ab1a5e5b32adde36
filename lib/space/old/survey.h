/* SPDX-License-Identifier: MIT */
/* Finds the holes of one old region, which is the caller's alone. */
#pragma once
#include "space/old/holes.h"

struct survey {
	struct holes listed;
	size_t small_bytes; /* of the holes too small for those lists; see heap.small_holes */
};

/* Takes the gaps of `least` bytes or more. `survey` is zeroed, but for listed.are_wide. */
void survey_region(const struct region *region, size_t least, struct survey *survey);

/* Whether a survey gives the pages of wide gaps back to the kernel. */
void survey_releases_gaps(bool releases);

/* What the last survey left in heap.small_holes: the first hole from `from` on, or an empty one. */
struct range next_small_hole(const struct region *region, uintptr_t from);
