/* SPDX-License-Identifier: MIT */
/* Shares SIGSEGV with the program: faults that are not ours go on to its handler. */
#pragma once
#include <pagegc/barrier.h>

#include "base/base.h"

#include <signal.h>

/* Puts our handler in front, unless it is there, for good. Returns 0, or -1 through fail(). */
int segv_claim(void);
bool segv_is_claimed(void);

/*
 * After a claim. In between, the handler calls the back end's `fault` under the lock. That may
 * unlock for a while, if it then returns true. The first also lets the caller take SIGSEGV.
 */
void segv_add(pgc_barrier *barrier);
void segv_remove(pgc_barrier *barrier);

/* After a claim, the program's sigaction(SIGSEGV): it acts on the handler behind ours. */
void segv_exchange(const struct sigaction *action, struct sigaction *former);

/*
 * After a claim. The holder has all signals blocked, so it is never stopped for a pause with a page
 * writable but not yet recorded. It must not touch a protected page.
 */
uint64_t segv_lock(void);
void segv_unlock(uint64_t signals);

static inline void segv_leave_block(const uint64_t *signals)
{
	segv_unlock(*signals);
}

/* Holds the lock from here to the end of the block. */
#define HOLD_SEGV_LOCK \
	uint64_t held_signals __attribute__((cleanup(segv_leave_block), unused)) = segv_lock()

/* Under the lock, after changing a protection: a fault that is under way may be out of date. */
void segv_note_change(void);
