/* SPDX-License-Identifier: MIT */
/*
 * Makes the old objects white, and in the end removes those that have stayed so. Calls are made in
 * a background slice or a pause. Those that return false had to yield, and go on at the next call.
 *
 * Cards are recorded before the first region is whitened. So an object that is not white in the end
 * came later: it was allocated empty or arrived with its cards, and all its stores are on record.
 *
 * Young collections scan the cards of a dead object for as long as it has its start bit, or if it
 * is large, its slots. It may point to any other dead object, so no memory is freed until the last
 * of them has lost those.
 */
#pragma once
#include "base/base.h"

/* From STAGE_IDLE to STAGE_WHITENS. For `only_recent`, see concurrent/recent.h. */
void white_begin(bool only_recent);
bool white_paint(void);

/* Finalizable objects become like any others that are marked. */
void white_forget_finalizable(void);

/* From STAGE_CLEARS to STAGE_REMOVES. Nothing but dead objects may refer to a white one. */
void white_begin_removal(void);
/* Afterwards no object is white or finalizable, and each old region knows its live bytes. */
bool white_remove(void);

/* Before STAGE_REVIVES, in place of all that. */
void white_abandon(void);
