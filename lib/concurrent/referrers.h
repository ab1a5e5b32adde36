/* SPDX-License-Identifier: MIT */
/*
 * The remembered sets of relocation. The set's regions are cut into slices, and each slice has a
 * list of the pages that may point to an object that starts in it.
 *
 * The invariant: an old slot that points into the set lies on a page of that list, or on a card
 * that is queued, noted or yet to be harvested; or else its target will never be moved.
 */
#pragma once
#include "concurrent/ranking.h"

#define SLICE_SIZE (8 * KIB)

/* With more pages than this, a slice is popular, and its objects stay. */
enum { MAX_REFERRERS = 480 };

/* In a pause: starts recording cards, and notes them all. Returns false if there is no memory. */
bool referrers_open(const struct ranking *set);
void referrers_close(void);

/* Takes any object, and keeps it where it is. In a pause or a slice, or under the heap lock. */
void relocation_hold(uintptr_t object);
/* The object lies in the set. */
bool relocation_is_held(uintptr_t object);

/*
 * In a background slice: brings the lists up to date with the cards that were noted at `restart`,
 * and holds what untyped objects point into. Returns false if it had to yield.
 */
bool referrers_update(bool restart);

/* These two take any address in a slice. The count of a popular one is over MAX_REFERRERS. */
size_t referrers_count(uintptr_t address);
void referrers_each(uintptr_t address, void (*visit)(uintptr_t page));

/*
 * Empties the queued cards, and visits each pointer slot on them, packed, that holds an address
 * both in the set and in `targets`. What a word of an untyped object points into is held instead.
 * Returns false if it had to yield.
 */
bool referrers_scan_queued(struct range targets, void (*visit)(uintptr_t slot, uintptr_t target));
