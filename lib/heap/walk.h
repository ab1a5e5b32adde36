/* SPDX-License-Identifier: MIT */
/*
 * A walk of the object graph in a pause, for code that looks at the heap and collects nothing. It
 * sets no mark of the collector's, and its memory is no root. The user reports the roots and each
 * object's links to walk_reach, and so decides which of them count.
 */
#pragma once
#include <pagegc/inspect.h>

#include "heap/model.h"
#include "os/array.h"

/* A set of objects is a table of the heap, with a bit for each granule. NULL without memory. */
static inline uint64_t *set_open(void)
{
	return heap_table_open(1, (size_t)1 << heap.granule_shift);
}

/* That of the nearest address at which an object can start. */
static inline size_t set_bit_of(uintptr_t address)
{
	return (((address - heap.base) >> (heap.granule_shift - 1)) + 1) / 2;
}

static inline uintptr_t set_object_at(size_t bit)
{
	return heap.base + (bit << heap.granule_shift);
}

static inline bool set_has(const uint64_t *set, uintptr_t object)
{
	return bitmap_test(set, set_bit_of(object));
}

static inline void set_add(uint64_t *set, uintptr_t object)
{
	bitmap_set(set, set_bit_of(object));
}

/* How an object was first reached. The walk itself reads only `object`. */
struct visit {
	uintptr_t object;
	uintptr_t holder; /* the object of an earlier visit, or the number of a root */
	uint64_t offset : 56;
	enum pgc_link link : 8; /* from the holder; PGC_LINK_NONE from a root */
};

struct walk {
	uint64_t *seen;
	/* In the order reached. Read them as a queue to go breadth first, or pop them. */
	ARRAY_OF(struct visit) visits;
	bool lacks_memory; /* it then reaches nothing more */
};

static inline struct walk walk_begin(void)
{
	uint64_t *seen = set_open();

	return (struct walk){ .seen = seen, .lacks_memory = !seen };
}

static inline void walk_end(struct walk *walk)
{
	heap_table_close(walk->seen);
	array_free(walk->visits);
}

/* Returns whether the object is a new one, and now the last visit. It may be 0. */
static inline bool walk_reach(struct walk *walk, struct visit visit)
{
	if (!visit.object || walk->lacks_memory || set_has(walk->seen, visit.object))
		return false;
	set_add(walk->seen, visit.object);
	walk->lacks_memory = !array_append(walk->visits, visit);
	return !walk->lacks_memory;
}
