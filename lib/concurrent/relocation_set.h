/* SPDX-License-Identifier: MIT */
/*
 * The old regions that relocation will empty, one after the other. Nothing is allocated in them.
 * Unless noted, calls are made in a pause or in a background slice.
 */
#pragma once
#include "heap/heap.h"

/* In a pause: takes them from the unswept regions. Returns false if that is not worth it. */
bool relocation_set_choose(size_t tolerable_garbage);

/* The region to work on, or NULL. Any thread may ask, and without a lock gets a hint. */
struct region *relocation_set_first(void);

static inline bool relocation_set_is_empty(void)
{
	return !relocation_set_first();
}

/* Frees the first region, or lists its holes if some objects have stayed. */
void relocation_set_finish_first(void);

/* Leaves up to `count` of the last ones to the sweep, but never the first. */
void relocation_set_shorten(size_t count);
/* Leaves all of them to the sweep. */
void relocation_set_abandon(void);
