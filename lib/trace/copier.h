/* SPDX-License-Identifier: MIT */
/* Where one worker of an evacuation puts its copies. */
#pragma once
#include "space/old/recycler.h"
#include "trace/evacuate.h"
#include "trace/undo.h"

/*
 * The first two are also the HOLDS_ flags of their pools. The two after them are for objects
 * that do not fit those, while they have too much room to be given up, or are filling small holes.
 */
enum destination {
	TO_OLD,
	TO_OLD_NO_POINTERS = HOLDS_NO_POINTERS,
	BESIDE_OLD,
	BESIDE_OLD_NO_POINTERS,
	TO_SURVIVOR,
	DESTINATIONS
};

struct copy_buffer {
	uintptr_t top;
	struct range taken;
	struct recycler recycler; /* if it has a region, `taken` is one of its holes */
	size_t refused; /* unless it is 0, no request of this size or more will succeed */
};

/* One worker's state. */
struct copier {
	struct copy_buffer buffers[DESTINATIONS];
	struct claimant claimant;
	bool is_undoable;
	struct undo_writer undo;
	struct evacuation totals, *sum;
};

static inline enum destination old_destination(uint64_t header)
{
	return header_has_pointers(header) ? TO_OLD : TO_OLD_NO_POINTERS;
}

struct copier copier_new(struct evacuation *evacuation);
/* Declares the copies as objects, and adds the worker's totals to the evacuation's. */
void copier_finish(struct copier *copier);

/* A buffer with room for the object; NULL if the object must stay. */
struct copy_buffer *copier_find_room(struct copier *copier, uint64_t header, bool stays_young);
