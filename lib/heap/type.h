/* SPDX-License-Identifier: MIT */
/* Type descriptors. They live in the metaspace, and headers name them by index. */
#pragma once
#include <pagegc/runtime.h>

#include "heap/heap.h"
#include "heap/metaspace.h"

#define MAX_TYPES ((size_t)1 << 20)
/* No sum of a few sizes up to this one overflows. */
#define MAX_OBJECT_SIZE (16 * TIB)

struct layout {
	size_t size;
	size_t slot_count;
	const size_t *slots; /* offsets, ascending */
	bool (*is_pointer)(const void *object, const void *word); /* in place of slots */
	enum slot_width width;
};

struct pgc_type {
	struct pgc_type_head head;
	uint64_t header, array_header; /* without a size */
	/* A bit for each slot, in the one for its width; 0 if only the layouts can tell. */
	uint64_t slot_words, narrow_slots;
	size_t alignment; /* that its objects need, and arrays of it */
	uint32_t samples, sample_window; /* see space/cells/bins.c */
	struct layout fields;
	struct layout tail; /* one element; of size 0 unless the type is flexible */
	bool asks_about_tail; /* fields.is_pointer decides for the whole object */
	uint64_t serial; /* from 1. Unlike its index, no later type gets it. */
	const char *name;
	struct loader *loader; /* NULL for the library's own types */
	size_t storage[]; /* the slots, then the name */
};

/* The library's own types, by their indexes. 0 is for objects that have no type. */
enum { TYPE_REF = 1, TYPE_QUEUE, TYPE_TABLE, TYPE_LOADER, FIRST_FREE_TYPE };

extern const struct pgc_type **type_table;

/* Returns 0, or -1 through fail(). */
int types_open(void);
/*
 * Has the object model plan inline allocation anew, for types and for objects without one. The
 * caller holds the heap lock, and every cursor is empty: so a thread that reads half of a change
 * takes the slow path.
 */
void types_plan(void);

/* One of the library's own, whose first `slot_count` words are its slots. Once for each index. */
void type_define_own(size_t index, const char *name, size_t size, size_t slot_count);

/* Returns the bytes that a type of this layout needs, or 0 through fail() if it is not valid. */
size_t type_check(const struct pgc_layout *layout, enum slot_width width,
		  const struct loader *loader);

/* These two are called under the heap lock. The layout was checked. NULL through fail(). */
bool types_have_room(void);
const struct pgc_type *type_define(const struct pgc_layout *layout, enum slot_width width,
				   struct loader *loader, size_t bytes);

static inline bool type_suits_inline(const struct pgc_type *type)
{
	return type->fields.size <= PGC_INLINE_MAX && !type->tail.size &&
	       !(type->loader && type->loader->object);
}

static inline bool layout_has_slots(const struct layout *layout)
{
	return layout->slot_count || layout->is_pointer;
}

/* Whether elements of this layout keep their slots aligned, one after the other. */
static inline bool layout_repeats(const struct layout *layout)
{
	return !layout_has_slots(layout) || layout->size % layout->width == 0;
}
