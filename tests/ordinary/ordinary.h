/* SPDX-License-Identifier: MIT */
/* These programs know only pagegc.h or, with LIBGC defined, gc.h. `run` builds them. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

#ifdef LIBGC
#define GC_THREADS
#include <gc.h>

#define new_pointers(count) GC_MALLOC((count) * sizeof(void *))
#define new_bytes(size) GC_MALLOC_ATOMIC(size)
#define collect() GC_gcollect()

static inline void start(void)
{
	GC_INIT();
}

static inline void start_within(size_t mib)
{
	GC_INIT();
	GC_set_max_heap_size(mib << 20);
}

static inline unsigned long count_pauses(void)
{
	return GC_get_gc_no();
}

static inline size_t heap_size(void)
{
	return GC_get_memory_use();
}
#else
#include <pagegc.h>

#define new_pointers(count) pgc_new_pointers(count)
#define new_bytes(size) pgc_new_bytes(size)
#define collect() pgc_collect()

static inline void start_with(const char *options)
{
	if (pgc_init(options)) {
		puts(pgc_error());
		exit(2);
	}
}

static inline void start(void)
{
	start_with(NULL);
}

static inline void start_within(size_t mib)
{
	char options[32];

	snprintf(options, sizeof(options), "heap-max=%zum", mib);
	start_with(options);
}

static inline unsigned long count_pauses(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	return stats.pauses;
}

static inline size_t heap_size(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	return stats.heap_used;
}
#endif

static inline void skip(const char *reason)
{
	puts(reason);
	exit(77);
}

static inline double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline void make_garbage(long mib)
{
	for (long i = 0; i < mib << 14; i++) {
		void *volatile garbage = new_pointers(7);

		if (!garbage)
			abort();
	}
}

/* Overwrites dead frames, so that no stale word keeps an object. */
static NOINLINE __attribute__((unused)) void wipe_stack(void)
{
	volatile char dead_frames[32768];

	for (size_t i = 0; i < sizeof(dead_frames); i++)
		dead_frames[i] = 0;
}

/* Returns the exit status. A run without a collection would have shown nothing. */
static inline int report(long wrong)
{
	unsigned long pauses = count_pauses();

	printf("%ld wrong, after %lu pauses\n", wrong, pauses);
	return wrong || !pauses;
}
