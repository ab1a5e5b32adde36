// SPDX-License-Identifier: MIT
/* The locks around a pause. Their order: the loader's, the heap's, the ranges'. */
#include "thread/world.h"

#include "os/loader.h"
#include "os/os.h"
#include "os/rebind.h"
#include "os/signals.h"
#include "os/tls.h"
#include "thread/background.h"
#include "thread/doorbell.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"
#include "thread/suspension.h"
#include "thread/waits.h"

#include <ucontext.h>

#define COURTESY_NS NS_PER_MS
#define SLICE_PATIENCE_NS (100 * NS_PER_US)
#define HEAP_LOCK_PATIENCE_NS (10 * NS_PER_MS)

static pthread_mutex_t heap_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static unsigned int heap_waiters;
static pthread_mutex_t ranges_mutex = PTHREAD_MUTEX_INITIALIZER;
/* A recursive mutex knows its holder by a thread id, which a fork changes. */
static __thread unsigned int ranges_depth;

/* Makes a link against an archive take the interposers, whether or not the program names them. */
__attribute__((used)) static void *const interposers[] = { pthread_create, sigaction, vfork,
							   swapcontext };

/* A slice holds it for less time than a sleeping thread takes to wake. */
static bool outwait_slice(void)
{
	for (uint64_t end = os_now_ns() + SLICE_PATIENCE_NS;
	     background_has_heap_lock() && os_now_ns() < end;)
		if (pthread_mutex_trylock(&heap_mutex) == 0)
			return true;
	return false;
}

static bool sleep_for_heap_lock(uint64_t deadline)
{
	struct timespec until = { deadline / NS_PER_SECOND, deadline % NS_PER_SECOND };

	if (deadline == OS_FOREVER)
		return pthread_mutex_lock(&heap_mutex) == 0;
	return pthread_mutex_clocklock(&heap_mutex, CLOCK_MONOTONIC, &until) == 0;
}

static bool await_heap_lock(uint64_t deadline)
{
	__atomic_add_fetch(&heap_waiters, 1, __ATOMIC_RELAXED);
	stop_if_asked();

	bool has_lock = outwait_slice() || sleep_for_heap_lock(deadline);

	__atomic_sub_fetch(&heap_waiters, 1, __ATOMIC_RELAXED);
	return has_lock;
}

void heap_lock(void)
{
	suspension_defer();
	if (unlikely(pthread_mutex_trylock(&heap_mutex) != 0))
		await_heap_lock(OS_FOREVER);
}

bool heap_try_lock(bool is_polite)
{
	if (is_polite && READ_ONCE(heap_waiters))
		return false;
	/* First, since a signal handler that makes a wait looks for a suspension. */
	suspension_change_deferrals(1);
	if (pthread_mutex_trylock(&heap_mutex) == 0)
		return true;
	suspension_change_deferrals(-1);
	return false;
}

void heap_unlock(void)
{
	pthread_mutex_unlock(&heap_mutex);
	suspension_allow();
}

/*
 * A program that uses libgc can hold the heap lock and call the loader, so this lets go of the
 * loader's lock after a while.
 */
void world_lock(bool is_for_fork)
{
	/* Until heap_unlock. */
	suspension_defer();
	loader_lock(is_for_fork);
	while (pthread_mutex_trylock(&heap_mutex) != 0 &&
	       !await_heap_lock(os_now_ns() + HEAP_LOCK_PATIENCE_NS)) {
		loader_unlock();
		heap_lock();
		heap_unlock();
		loader_lock(is_for_fork);
	}
}

void ranges_lock(void)
{
	suspension_defer();
	if (ranges_depth++ == 0)
		pthread_mutex_lock(&ranges_mutex);
}

void ranges_unlock(void)
{
	if (--ranges_depth == 0)
		pthread_mutex_unlock(&ranges_mutex);
	suspension_allow();
}

int world_init(void)
{
	fork_register_before(NULL);
	if (tls_init() != 0 || loader_find_lock() != 0 || world_attach() != 0)
		return -1;
	rebind_init();
	streams_park_in_waits();
	HOLD_HEAP_LOCK;
	return stop_init();
}

/* Or a thread that collects in a loop would stop the others again before they had woken. */
static no_inline void let_others_run(void)
{
	uint64_t start = os_now_ns();

	while (!stop_in_progress() && (stop_has_sleepers() || READ_ONCE(heap_waiters)) &&
	       os_now_ns() - start < COURTESY_NS)
		os_yield(0);
}

void world_exclusive(void (*job)(void *argument), void *argument)
{
	struct context context;
	int cancel_state;

	ASSERT(READ_ONCE(this_mutator.state) != MUTATOR_DETACHED && !this_mutator.blocking);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	stop_if_asked();
	let_others_run();

	uint64_t open = ~stop_signal_spare(~OS_URGENT_SIGNALS);
	/* world_stop sees to SIGPWR. */
	uint64_t mask = os_mask_signals(SIG_BLOCK,
					stop_signal_blockable() & ~open & ~os_signal_bit(SIGPWR));

	if (mask & open)
		os_mask_signals(SIG_UNBLOCK, open);
	context_capture(&context);
	world_lock(false);
	stop_describe(&context, NULL, context.sp);
	job(argument);
	ASSERT(!stop_in_progress());
	this_mutator.context = NULL;
	context_clear_vectors();
	heap_unlock();
	loader_unlock();
	/* A thread that does little but collect would never hear a ring at a good moment. */
	doorbell_poll();
	os_mask_signals(SIG_SETMASK, mask);
	pthread_setcancelstate(cancel_state, NULL);
}

void world_leave_frames(uintptr_t callers_sp)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(this_mutator.callers_sp, callers_sp);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

void heap_unlock_in_child(void)
{
	heap_waiters = 0;
	heap_unlock();
}
