/* SPDX-License-Identifier: MIT */
/*
 * Takes re-arming out of a young pause: the thread that allocates does it afterwards, a few chunks
 * at a time. Another thread would have to interrupt that one for each chunk's flush of the TLB.
 *
 * A page may have been written since the pause, so re-arming it is a harvest like any other, and
 * every reader gets its card. The young collection's is then scanned, and dropped unless it points
 * to something young. A pause that comes first finds the page open, or its card queued.
 *
 * All calls are under the heap lock. No cycle may run from refine_begin to refine_end.
 */
#pragma once
#include "base/base.h"

/* After a pause that was allowed to defer; see barrier_allow_deferring. */
void refine_begin(void);
/* Does a little of what is left, if anything is. */
void refine_step(void);
/* Returns whether something was, and tells how long the steps took. It may come at any time. */
bool refine_end(uint64_t *ns);
