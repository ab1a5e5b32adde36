/* SPDX-License-Identifier: MIT */
/*
 * How the library waits and yields.
 *
 * - For a thread that is at work and will be done in microseconds: look again after each os_spin,
 *   as a spinlock does.
 * - For anything longer: sleep on a word with os_await_change. Its writer calls os_publish.
 * - For work: be a service (thread/service.h), whose thread is there only while it is wanted.
 * - For a pause: work beside the program in slices that yield when asked (thread/background.h).
 *
 * Every call here may be made in a pause or from a signal handler, keeps errno, is no cancellation
 * point, and does not park the thread.
 */
#pragma once
#include "base/base.h"

#include <sched.h>

/* Lets other threads run, whatever their priority. `round` counts the calls of one wait, from 0. */
void os_yield(unsigned int round);

enum { OS_SPINS = 256 };

/* One step of a busy wait, counted in *steps. Soon yields: the other side may lack a CPU. */
static inline void os_spin(unsigned int *steps)
{
	if (++*steps > OS_SPINS)
		os_yield(*steps - OS_SPINS - 1);
	else
		__builtin_ia32_pause();
}

#define OS_FOREVER UINT64_MAX

/* Returns true once *word differs from `value`, which acquires; or false at os_now_ns' deadline. */
bool os_await_change(const uint32_t *word, uint32_t value, uint64_t deadline);
/* Stores the value, which releases, and wakes all who sleep on the word. */
void os_publish(uint32_t *word, uint32_t value);

/* Their parts, for a sleeper that has more to watch. It may wake early, as from os_sleep. */
void os_futex_wait(const uint32_t *word, uint32_t value, uint64_t timeout_ns);
void os_futex_wake_all(uint32_t *word);
void os_sleep(uint64_t ns);

/*
 * For a call that nothing can replace, and that has just failed with `error`. If that is a want of
 * memory, waits a moment and returns true: for ten seconds in all, counted in *tries.
 */
bool os_wait_for_memory(int error, unsigned int *tries);

/*
 * A thread that is woken while all CPUs look busy may take its waker's, and keep it for
 * milliseconds. After a short sleep it is placed anew. It tries that a few times, counted in *naps.
 */
#define OS_NAP_NS (20 * NS_PER_US)

static inline bool os_should_nap(int wakers_cpu, unsigned int *naps)
{
	return sched_getcpu() == wakers_cpu && (*naps)++ < 3;
}
