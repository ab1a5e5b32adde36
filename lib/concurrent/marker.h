/* SPDX-License-Identifier: MIT */
/*
 * Marks the old generation beside the program, by incremental update.
 *
 * The old objects of a cycle's start are white (concurrent/white.h), and all that arrive later are
 * not. The invariant: a slot by which an old object that is not white points to a white one is
 * deferred, or lies on a card that is queued, noted, or yet to be harvested. A pause that empties
 * all four, and treats roots and young objects as sources too, leaves nothing reachable white. One
 * that runs out of time has kept the invariant, so marking can simply go on.
 *
 * Between slices the marker has no state but the deferred slots and these tables, so collections
 * may move and free young and large objects meanwhile. It accepts a value only if that is the start
 * of a white object: a pointer that is half written, or a deferred slot of an object that has been
 * freed, can at worst keep some garbage.
 */
#pragma once
#include "trace/trace.h"

/* Returns 0, or -1 through fail(). */
int marker_init(void);

/* Forgets all work. */
void marker_reset(void);

/* In a pause. */
void marker_shade_from_roots(root_source *roots, bool with_hidden);
/* What hidden pointers hold waits for this, later in the pause. Returns whether it shaded any. */
bool marker_shade_hidden(void);
void marker_shade_from_young(unsigned int kinds);

/* Until this time of os_now_ns, after which the marker yields even in a pause; 0 for no limit. */
void marker_set_deadline(uint64_t ns);
/* Once true, it stays so until the slice ends or the deadline is set anew. */
bool marker_should_yield(void);

/* From now on, or no longer, whatever is reached becomes finalizable. */
void marker_set_finalizable(bool is_finalizable);

/* The rest is for a background slice or a pause. */

/* Takes any value. Returns whether it was a white object, whose slots are now to be traced. */
bool marker_shade(uintptr_t value);
/* Queues the noted cards, and returns their number. */
size_t marker_take_changes(void);

/* Each returns false if it had to yield. */
bool marker_shade_from_survivors(bool restart);
bool marker_trace(void);
/* Cheaper to start, where little is expected. */
bool marker_trace_alone(void);

/* For the heap check. */
const uintptr_t *marker_deferred_slots(size_t *count);
