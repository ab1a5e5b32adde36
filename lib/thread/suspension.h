/* SPDX-License-Identifier: MIT */
/*
 * Suspending one thread while the others run, and collect.
 *
 * A thread always suspends itself: it parks, and sleeps until its flag is clear. It looks at the
 * flag when it leaves the stop signal's handler or a wait, and around each of the library's locks.
 * It does not suspend while it holds such a lock, nor while it waits for one: it might have taken
 * the one wake-up that the lock's other waiters depend on. A thread that is parked in a wait gets
 * the stop signal, and sleeps in the handler, still parked. The wait goes on afterwards.
 */
#pragma once
#include "thread/mutator.h"

void suspension_sit_out(void);

/* Async-signal-safe, and keeps errno. */
static inline void suspension_check(void)
{
	if (unlikely(READ_ONCE(this_mutator.is_suspended)))
		suspension_sit_out();
}

/* Only the thread's own handlers run between the load and the store, and they restore the count. */
static inline void suspension_change_deferrals(int change)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(this_mutator.deferrals, this_mutator.deferrals + change);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Around what other threads may have to wait for. They nest. */
static inline void suspension_defer(void)
{
	suspension_check();
	suspension_change_deferrals(1);
}

static inline void suspension_allow(void)
{
	suspension_change_deferrals(-1);
	suspension_check();
}

/*
 * Under the locks of world_lock. Returns true if the thread will run none of the program's code
 * until it is resumed, but for the rest of a blocking region. If not, release the locks and call
 * again; its flag may not be set yet. The caller itself stops when it has released them.
 */
bool suspension_request(struct mutator *mutator);
/* Under the heap lock. It does nothing to a thread that is not suspended. */
void suspension_end(struct mutator *mutator);

/* For the stop signal's handler, on a thread that no stop has asked. */
void suspension_interrupt_wait(void *ucontext);

/*
 * Around a call that takes locks of the C library, which a suspended thread may hold. The first
 * fails if there is such a thread; else there is none until the second.
 */
bool suspensions_ban(void);
void suspensions_lift_ban(void);

void suspensions_fork_child(void);
