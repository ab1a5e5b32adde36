/* SPDX-License-Identifier: MIT */
/* Calling finalizers, and waiting for other threads' calls. Each interface has its own queue. */
#pragma once
#include "base/base.h"

/*
 * Under the heap lock, which it lets go of for the call. Waiters are woken only when `is_any_due`
 * then says no. A finalizer that jumps away counts as running for ever.
 */
void finalizer_call(void (*function)(void *object, void *data), void *object, void *data,
		    bool (*is_any_due)(void));

/* Under the heap lock: whether any thread is in a call. Its roots may hold revived objects. */
bool finalizers_are_running(void);
/* Whether the calling thread is. */
bool is_in_finalizer(void);
/* How many calls have returned. */
uint32_t finalizers_finished(void);

/* Under the heap lock, which it lets go of meanwhile. Returns whether any call has returned. */
bool finalizers_await_progress(uint64_t timeout_ns);
/*
 * With no lock. Waits until `is_any_left`, which is called under the heap lock, says no, or until
 * some time past `deadline`. Returns false if no call has returned for `patience_ns`.
 */
bool finalizers_await(bool (*is_any_left)(void), uint64_t patience_ns, uint64_t deadline);

void finalizer_calls_fork_child(void);
