/* SPDX-License-Identifier: MIT */
/*
 * References and finalizers in a concurrent cycle. Its pauses look only at the list's young part.
 *
 * While the marker traces, one pass over the old part shades what ephemerons and soft references
 * keep. An entry that depends on a white object waits for the marker to reach that, so the pause
 * that ends marking knows without a second pass that nothing is left. What is white then is
 * unreachable. Whatever is marked later becomes *finalizable*, as in ZGC: it lives on for the sake
 * of a finalizer or a hidden pointer, but weak references to it are cleared.
 *
 * Why the program never gets hold of a white object after marking has ended:
 *   - Its roots, all that they reach, and all that hidden pointers may reach were marked in the
 *     pause.
 *   - A getter judges the referent as the cycle will, and returns NULL ahead of the clearing.
 *   - Finalizers become due, and white or finalizable references reach queues, only from
 *     STAGE_CLEARS on, when all that they lead to is marked. Until then a getter waits if it meets
 *     an ephemeron's key that a finalizer may yet revive.
 *
 * So white objects no longer change, and reviving them needs no barrier.
 *
 * Young collections go on. They only add to the old part, so its entries keep their indexes.
 */
#pragma once
#include "weak/waiters.h"

/* In the first pause. From STAGE_WHITENS to STAGE_TRACES. */
void weak_cycle_begin(void);

/* For the marker: while any entries wait, it reports each object that it reaches. */
extern struct waiters weak_cycle_waiters;
void weak_cycle_wake(uintptr_t object);

/*
 * These run in a background slice or a pause, and return false if they had to yield. The first
 * traces until neither the marker nor references have anything left.
 */
bool weak_cycle_trace(void);
/* From STAGE_REVIVES to STAGE_CLEARS: traces from the objects whose finalizers will be due. */
bool weak_cycle_revive(void);
/*
 * Clears and enqueues, and takes the dead references off the list. It counts down the pages that it
 * writes to, and also stops at 0.
 */
bool weak_cycle_clear(size_t *pages_left);

/* In a pause in which weak_cycle_trace has succeeded. To STAGE_REVIVES. */
void weak_cycle_end_marking(void);
/* For a cycle that is abandoned before that. weak_cycle_clear does it for any other. */
void weak_cycle_end_waits(void);

/* For the program's threads, which hold no lock of the heap. */
uintptr_t weak_cycle_referent(const struct pgc_ref *ref);
/* The caller has that soft reference's referent in hand. */
void weak_cycle_note_read(struct pgc_ref *ref, uintptr_t referent);
