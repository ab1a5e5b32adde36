/* SPDX-License-Identifier: MIT */
/*
 * The old regions that mixed collections will evacuate, and their remembered sets.
 *
 * Candidates are ranked by garbage and cut into eight groups. The remembered sets are one byte for
 * each page, with a bit for each group that the page may point into. The invariant: an old slot
 * that points into a candidate has that bit, or lies on a card that is queued, noted, or yet to
 * be harvested. Nothing is allocated in a candidate.
 */
#pragma once
#include "heap/heap.h"

/* In a pause: picks candidates from the unswept regions up to so full. Returns their number. */
size_t candidates_choose(size_t percent_full, size_t tolerable_garbage);

/* In a background slice. Returns false if it had to yield. */
bool candidates_build_remembered_sets(void);

/* The best candidate, or NULL. */
struct region *candidates_best(void);

/*
 * In a pause, after its harvest: flags the best candidate as collected. Returns the number of cards
 * that this adds to the collection.
 */
size_t candidates_collect_best(void);
/* The last step before that collection's scan of the cards. */
void candidates_end_choice(void);

/* Leaves those that remain without holes, until the next sweep. */
void candidates_abandon(void);
