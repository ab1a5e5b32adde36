/* SPDX-License-Identifier: MIT */
/*
 * Work that runs beside the program never overlaps a collection. It runs in slices, and ends its
 * slice soon after it is asked to, with all of its state in memory.
 */
#pragma once
#include "os/os.h"
#include "thread/service.h"

/* Around a slice. The caller holds no lock, and waits for none but spinlocks in between. */
void background_enter(void);
void background_leave(void);
/* For a thread of the library: enters, if it can, on another CPU than its last waker's. */
void background_enter_elsewhere(void);
void background_note_waker(void);

extern struct background_request {
	bool yield;
	uint64_t deadline; /* if set, of a slice that a thread of the program runs */
} cache_aligned background_request;

/* Always false in a pause. */
static inline bool background_should_yield(void)
{
	uint64_t deadline = READ_ONCE(background_request.deadline);

	return READ_ONCE(background_request.yield) || (deadline && os_now_ns() >= deadline);
}

/*
 * The heap lock, for a short part of a slice. This is against the order of locks, so it gives up
 * and returns false when the slice must yield. Whoever has excluded slices has the lock already.
 */
bool background_lock_heap(void);
void background_unlock_heap(void);

/* Under the heap lock: ends the running slice, and allows none until background_admit. */
void background_exclude(void);
void background_admit(void);
/* In between: slices of the caller's own must yield after so long, or with OS_FOREVER never. */
void background_allow(uint64_t ns);
/* Whether a slice has the heap lock, which it will soon give back. A hint. */
bool background_has_heap_lock(void);

/*
 * Work that a pause leaves to a thread of the library, and that the program may be waiting for. It
 * takes no lock, and no slice or pause begins before it is done. The pause reserves the service,
 * and sets `run` before it wakes it.
 */
extern struct service post_pause;
