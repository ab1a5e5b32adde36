/* SPDX-License-Identifier: MIT */
/* Type descriptors. They live outside the heap, and headers name them by index. */
#pragma once
#include <pagegc.h>

#include "base/base.h"

#define MAX_TYPES ((size_t)1 << 20)
/* No sum of a few sizes up to this one overflows. */
#define MAX_OBJECT_SIZE (16 * TIB)

struct layout {
	size_t size;
	size_t slot_count;
	const size_t *slots; /* offsets, ascending */
};

struct pgc_type {
	struct pgc_type_head head;
	uint64_t array_header; /* without a size, like head.header if the type is large */
	struct layout fields;
	struct layout tail; /* one element; of size 0 unless the type is flexible */
	const char *name;
	size_t storage[]; /* the slots, then the name */
};

/* Index 0 is for objects that have no type. */
extern const struct pgc_type **type_table;

/* Returns 0, or -1 through fail(). */
int types_open(void);

/* The caller holds no lock. `tail` is NULL for a plain struct. Returns NULL through fail(). */
const struct pgc_type *type_define(const char *name, size_t size, const size_t *offsets,
				   size_t count, const struct layout *tail);

/* Whether elements of this layout keep their slots aligned, one after the other. */
static inline bool layout_repeats(const struct layout *layout)
{
	return !layout->slot_count || layout->size % sizeof(void *) == 0;
}

size_t types_bytes(void);
