/* SPDX-License-Identifier: MIT */
/* Types and slots for a peer that has neither. It defines new_scanned(size), which zeroes. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct pgc_type pgc_type; /* the pointer's value is the object's size */

#define PGC_REF(type) __typeof__(type *)
#define PGC_LOAD(slot) (slot)
#define PGC_STORE(slot, value) ((slot) = (value))

static inline const char *pgc_error(void)
{
	return "the allocator failed to start";
}

static inline const pgc_type *pgc_type_define(const char *name, size_t size, const size_t *offsets,
					      size_t count)
{
	(void)name, (void)offsets, (void)count;
	return (const pgc_type *)size;
}

static inline void *pgc_new(const pgc_type *type)
{
	return new_scanned((size_t)type);
}

static inline void *pgc_new_pointers(size_t count)
{
	return count > SIZE_MAX / sizeof(void *) ? NULL : new_scanned(count * sizeof(void *));
}
