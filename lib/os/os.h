/* SPDX-License-Identifier: MIT */
/* Memory, time and waiting. All of it may be called in a pause or from a signal handler. */
#pragma once
#include "base/base.h"

#include <sched.h>

#define OS_PAGE_SHIFT 12
#define OS_PAGE_SIZE ((size_t)1 << OS_PAGE_SHIFT)
#define OS_HUGE_PAGE_SIZE (2 * MIB)

/* Zeroed private memory that costs nothing until it is touched. NULL with errno on failure. */
void *os_map(size_t size);
void *os_map_aligned(size_t size, size_t alignment);
/* The same at a given place. It fails with EEXIST if any of that is taken. */
bool os_map_at(struct range range);
/* Like realloc, for memory from os_map. NULL leaves the old mapping as it was. */
void *os_remap(void *memory, size_t old_size, size_t new_size);
void os_unmap(void *memory, size_t size);
/* Zeroes private memory, by giving its whole pages back to the kernel. */
void os_discard(void *memory, size_t size);
/* Has the kernel back the memory now, if it will. Other threads may be using it. */
void os_populate(void *memory, size_t size);
void os_prefer_huge_pages(void *memory, size_t size);
void os_avoid_huge_pages(void *memory, size_t size);

/* CLOCK_MONOTONIC. */
uint64_t os_now_ns(void);
/* What all threads of the process have used. It takes a system call. */
uint64_t os_cpu_ns(void);

#define OS_FOREVER UINT64_MAX

/* Sleeps while *word == value, for timeout_ns at most. May return early. Keeps errno. */
void os_futex_wait(const uint32_t *word, uint32_t value, uint64_t timeout_ns);
void os_futex_wake_all(uint32_t *word);

/*
 * For a call that nothing can replace, and that has just failed with `error`. If that is a want of
 * memory, waits a moment and returns true: for ten seconds in all, counted in *tries. Keeps errno.
 */
bool os_wait_for_memory(int error, unsigned int *tries);

/* May return early. No thread is cancelled in it. */
void os_sleep(uint64_t ns);

/*
 * A thread that is woken while all CPUs look busy may take its waker's, and keep it for
 * milliseconds. After a short sleep it is placed anew. It tries that a few times, counted in *naps.
 */
#define OS_NAP_NS (20 * NS_PER_US)

static inline bool os_should_nap(int wakers_cpu, unsigned int *naps)
{
	return sched_getcpu() == wakers_cpu && (*naps)++ < 3;
}

/* Lets other threads run, whatever their priority. `round` counts the calls of one wait, from 0. */
void os_yield(unsigned int round);

enum { OS_SPINS = 256 };

/* One step of a busy wait, counted in *steps. Soon yields: the other side may lack a CPU. */
static inline void os_spin(unsigned int *steps)
{
	if (++*steps > OS_SPINS) {
		os_yield(*steps - OS_SPINS - 1);
		return;
	}
#ifdef __x86_64__
	__builtin_ia32_pause();
#endif
}
