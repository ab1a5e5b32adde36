/* SPDX-License-Identifier: MIT */
/* The program's threads: keeping track of them, and stopping them. */
#pragma once
#include <pagegc.h>

#include "base/base.h"

#include <sys/types.h>

/*
 * Installs the stop signal (options.stop_signal) and attaches the caller. Returns 0, or -1 through
 * fail(); it may then be called again.
 */
int world_init(void);

/*
 * Attaches the calling thread if it is not. Cheap if it is. Returns 0, or -1 through fail(), as it
 * always does in a blocking region.
 */
int world_attach(void);

/* Guards the heap and the list of threads. A waiter can be stopped; the holder never is. */
void heap_lock(void);
void heap_unlock(void);

static inline void heap_unlock_at_exit(const bool *unused)
{
	(void)unused;
	heap_unlock();
}

/* Takes the heap lock until the block is left. */
#define HOLD_HEAP_LOCK                                                                     \
	const bool holds_heap_lock __attribute__((cleanup(heap_unlock_at_exit), unused)) = \
		(heap_lock(), true)

/* After a fork, which leaves none of its waiters. */
void heap_unlock_in_child(void);
/* Returns whether it got the lock. If `is_polite`, it leaves that to any thread that waits. */
bool heap_try_lock(bool is_polite);
/* Takes the loader's lock, as loader_lock does, and then the heap lock. */
void world_lock(bool is_for_fork);

/*
 * Guards the registered roots. Taken after the heap lock, and held throughout a stop: its holder is
 * never a stopped thread. It is recursive, because a program that has stopped the world through
 * libgc may call an interposer. Call no malloc or free under it: the program's may take the
 * loader's lock.
 */
void ranges_lock(void);
void ranges_unlock(void);

/*
 * Runs `job` on the calling, attached thread, under the loader's lock and then the heap lock, with
 * the caller's registers saved for roots_scan. The caller holds neither. Only a job may stop the
 * world. The thread is not cancelled meanwhile, and runs no handler of the program's, but for that
 * of SIGPWR outside the stop.
 */
void world_exclusive(void (*job)(void *argument), void *argument);
/*
 * The calling thread's frames below `callers_sp` are no roots, until it passes 0: the
 * library's frames have holes, with the words of earlier calls in them. The address is the
 * __builtin_dwarf_cfa() of a function that is never inlined and holds no object.
 */
void world_leave_frames(uintptr_t callers_sp);

/*
 * Returns when every other attached thread is stopped or parked, none of them with
 * pgc_buffer.busy set. The result is the thread that stopped last, or 0.
 */
pid_t world_stop(void);
void world_resume(void);

/* Visits the threads' allocation buffers, but perhaps not empty ones. The world is stopped. */
void world_each_buffer(void (*visit)(struct pgc_buffer *buffer));

/* What the layers above do around a fork. All three run under the heap lock, and in no job. */
struct fork_steps {
	void (*prepare)(void);
	void (*parent)(void);
	void (*child)(void); /* only the caller is still attached */
};

/* They run inside the program's own handlers, which may so use the heap. */
void world_on_fork(const struct fork_steps *steps);
/* Registers our handlers, once. Someone is about to register `prepare`, which may be NULL. */
void fork_register_before(void (*prepare)(void));
