/* SPDX-License-Identifier: MIT */
/* The core of pagegc.h on top of Boehm's libgc, so that one source runs on both. */
#pragma once
#define GC_THREADS
#include <gc.h>
#include <stdint.h>
#include <string.h>

typedef struct pgc_type pgc_type; /* the pointer's value is the object's size */

#define PGC_STORE(slot, value) ((slot) = (value))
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

static inline const char *pgc_error(void)
{
	return "libgc failed";
}

static inline const pgc_type *pgc_type_define(const char *name, size_t size, const size_t *offsets,
					      size_t count)
{
	(void)name, (void)offsets, (void)count;
	return (const pgc_type *)size;
}

static inline void *pgc_new(const pgc_type *type)
{
	return GC_malloc((size_t)type);
}

static inline void *pgc_new_pointers(size_t count)
{
	return count > SIZE_MAX / sizeof(void *) ? NULL : GC_malloc(count * sizeof(void *));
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
