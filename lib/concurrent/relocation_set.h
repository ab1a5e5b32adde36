/* SPDX-License-Identifier: MIT */
/*
 * The old regions that relocation will empty, one after the other. Nothing is allocated in them.
 * Unless noted, calls are made in a pause or in a background slice.
 */
#pragma once
#include "heap/object.h"
#include "weak/weak_list.h"

/* In a pause: takes them from the unswept regions. Returns false if that is not worth it. */
bool relocation_set_choose(size_t tolerable_garbage);

/* Any thread may ask, and without a lock gets a hint. */
bool relocation_set_is_empty(void);
/* The region to work on, or NULL. Needs the slice, since a pause may unmap the list. */
struct region *relocation_set_first(void);
/* Frees that region, or lists its holes if some objects have stayed. */
void relocation_set_finish_first(void);

/* Leaves up to `count` of the last ones to the sweep, but never the first. */
void relocation_set_shorten(size_t count);
/* Leaves all of them to the sweep. */
void relocation_set_abandon(void);

/* Covers every region of the set. */
struct range relocation_set_span(void);

/* Where an address lies among the set's regions, if those are laid end to end. */
static inline size_t relocation_offset(uint32_t place, uintptr_t address)
{
	return (size_t)(place - 1) << heap.region_shift | (address & (heap.region_size - 1));
}

/* Takes any object, and keeps it where it is. The heap lock will do for this call too. */
void relocation_hold(uintptr_t object);
/* The object lies in the set. */
bool relocation_is_held(uintptr_t object);

/*
 * Calls `hold` for the objects of a list's young part, in a pause; or with a cursor, for those of
 * its old part, in a slice. Returns false if it had to yield.
 */
bool relocation_hold_list(const struct weak_list *list, size_t *cursor,
			  void (*hold)(uintptr_t object));
