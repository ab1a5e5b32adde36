/* SPDX-License-Identifier: MIT */
/*
 * Marks the old generation beside the program, by incremental update.
 *
 * The old objects of the first pause are white, and all that arrive later are not. The invariant:
 * a slot by which an old object that is not white points to a white one lies on a card that is
 * pending, changed, or yet to be harvested. The last pause empties all three, and treats roots and
 * young objects as sources too, so nothing reachable stays white.
 *
 * Between slices the marker has no state but these tables, so collections may move and free young
 * and large objects meanwhile.
 */
#pragma once
#include "trace/trace.h"

/* In a pause. */
void marker_begin(void);
void marker_shade_from_roots(root_source *roots);
void marker_shade_from_young(unsigned int kinds);

/* In a background slice or a pause. Each returns false if it had to yield. */
bool marker_shade_from_references(bool restart);
bool marker_shade_from_survivors(void);
bool marker_trace(void);

/* In either too: makes the changed cards pending, and returns their number. */
size_t marker_take_changes(void);

/* In the last pause, when nothing is pending. It also takes in the hidden pointers. */
void marker_process_weak(root_source *roots);
/*
 * After that. White objects cease to exist, and old regions become
 * unswept. Returns the bytes of the old generation that are alive.
 */
size_t marker_finish(void);
void marker_abandon(void);
