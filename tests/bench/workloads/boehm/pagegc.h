/* SPDX-License-Identifier: MIT */
/* The core of pagegc.h on top of Boehm's libgc, so that one source runs on both. */
#pragma once
#define GC_THREADS
#include <gc.h>
#include <string.h>

#define new_scanned GC_malloc
#include "../untyped.h"

#define pgc_thread_create GC_pthread_create
#define pgc_collect GC_gcollect
#define pgc_collect_young GC_gcollect

static inline int pgc_init(const char *options)
{
	(void)options;
	GC_set_all_interior_pointers(0); /* libgc's fastest setting; stacks still count them */
	GC_set_handle_fork(1);
	GC_set_max_retries(2); /* collect before giving up at the heap limit */
	GC_INIT();
	GC_start_mark_threads();
	return 0;
}

static inline void *pgc_new_bytes(size_t size)
{
	void *bytes = GC_malloc_atomic(size);

	return bytes ? memset(bytes, 0, size) : NULL;
}

static inline int pgc_roots_add(void *start, size_t size)
{
	GC_add_roots(start, (char *)start + size);
	return 0;
}
