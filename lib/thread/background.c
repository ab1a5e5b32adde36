// SPDX-License-Identifier: MIT
#include "thread/background.h"
#include "os/os.h"
#include "thread/suspension.h"
#include "thread/world.h"

#include <pthread.h>

#define POLITE_NS (100 * NS_PER_US)

struct background_request background_request;
struct service post_pause cache_aligned = { "pagegc-errand", .idle_ns = 2 * NS_PER_SECOND };

/* Mutexes are not fair: without the turnstile, a slice could end and the next begin at once. */
static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t slice = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static bool is_excluded; /* under `slice` */

static bool has_heap_lock;
static int wakers_cpu = -1;

void background_enter(void)
{
	suspension_defer();
	/* The slice would end at once, again and again, while the thread that asks has no CPU. */
	for (unsigned int steps = 0; READ_ONCE(background_request.yield);)
		os_spin(&steps);
	pthread_mutex_lock(&turnstile);
	pthread_mutex_lock(&slice);
	pthread_mutex_unlock(&turnstile);
	service_await(&post_pause);
}

void background_enter_elsewhere(void)
{
	unsigned int naps = 0;

	for (background_enter(); os_should_nap(READ_ONCE(wakers_cpu), &naps); background_enter()) {
		background_leave();
		os_sleep(OS_NAP_NS);
	}
}

void background_note_waker(void)
{
	WRITE_ONCE(wakers_cpu, sched_getcpu());
}

void background_leave(void)
{
	pthread_mutex_unlock(&slice);
	suspension_allow();
}

bool background_lock_heap(void)
{
	uint64_t start = os_now_ns();
	unsigned int steps = 0;

	while (!is_excluded && !heap_try_lock(os_now_ns() - start < POLITE_NS)) {
		if (background_should_yield())
			return false;
		os_spin(&steps);
	}
	WRITE_ONCE(has_heap_lock, !is_excluded);
	return true;
}

void background_unlock_heap(void)
{
	if (!is_excluded)
		heap_unlock();
	WRITE_ONCE(has_heap_lock, false);
}

bool background_has_heap_lock(void)
{
	return READ_ONCE(has_heap_lock);
}

void background_allow(uint64_t ns)
{
	WRITE_ONCE(background_request.deadline, ns == OS_FOREVER ? 0 : os_now_ns() + ns);
}

void background_exclude(void)
{
	/* First, because a second thread may hold the turnstile while it waits for its slice. */
	WRITE_ONCE(background_request.yield, true);
	pthread_mutex_lock(&turnstile);
	pthread_mutex_lock(&slice);
	WRITE_ONCE(background_request.yield, false);
	is_excluded = true;
	service_await(&post_pause);
}

void background_admit(void)
{
	is_excluded = false;
	background_note_waker();
	pthread_mutex_unlock(&slice);
	pthread_mutex_unlock(&turnstile);
}
