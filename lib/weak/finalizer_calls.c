// SPDX-License-Identifier: MIT
#include "weak/finalizer_calls.h"
#include "os/os.h"
#include "thread/world.h"

/* They change under the heap lock. */
static unsigned int running, waiters;
static uint32_t finished; /* a futex */

static __thread unsigned int running_here;

void finalizer_call(void (*function)(void *object, void *data), void *object, void *data,
		    bool (*is_any_due)(void))
{
	running++;
	running_here++;
	heap_unlock();
	function(object, data);
	heap_lock();
	running_here--;
	running--;
	WRITE_ONCE(finished, finished + 1);
	if (waiters && !is_any_due())
		os_futex_wake_all(&finished);
}

bool finalizers_are_running(void)
{
	return running;
}

bool is_in_finalizer(void)
{
	return running_here;
}

uint32_t finalizers_finished(void)
{
	return READ_ONCE(finished);
}

bool finalizers_await_progress(uint64_t timeout_ns)
{
	uint32_t before = finished;

	waiters++;
	heap_unlock();
	os_await_change(&finished, before, os_now_ns() + timeout_ns);
	heap_lock();
	waiters--;
	return finished != before;
}

bool finalizers_await(bool (*is_any_left)(void), uint64_t patience_ns, uint64_t deadline)
{
	HOLD_HEAP_LOCK;
	while (is_any_left() && os_now_ns() < deadline)
		if (!finalizers_await_progress(patience_ns))
			return false;
	return true;
}

void finalizer_calls_fork_child(void)
{
	running = running_here;
	waiters = 0;
}
