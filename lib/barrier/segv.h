/* SPDX-License-Identifier: MIT */
/* Shares SIGSEGV with the program: faults that are not ours go on to its handler. */
#pragma once
#include "base/base.h"

#include <signal.h>

/*
 * Puts our handler in front, unless it is there. It calls `serve` under the lock, which returns
 * whether it cured the fault, and may unlock for a while. Returns 0, or -1 through fail(). The
 * handler stays for good.
 */
int segv_claim(bool (*serve)(uintptr_t address));
bool segv_is_claimed(void);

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
