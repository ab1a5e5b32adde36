/* SPDX-License-Identifier: MIT */
/*
 * Arrays that grow, in mapped memory: they work in a pause, and no scan for roots sees their items.
 * One that is all zero is empty. Growth may move the items.
 */
#pragma once
#include "os/os.h"

#define ARRAY_OF(type)                   \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, bytes;     \
	}

/* Returns false, and changes nothing, if there is no memory. */
#define array_append(array, ...)                                        \
	(array_reserve(&(array).items, &(array).bytes,                  \
		       ((array).count + 1) * sizeof(*(array).items)) && \
	 ((array).items[(array).count] = (__VA_ARGS__), ++(array).count))

#define array_free(array)                                              \
	(os_unmap((array).items, (array).bytes), (array).items = NULL, \
	 (array).count = (array).bytes = 0)

static inline bool array_reserve(void *items, size_t *bytes, size_t needed)
{
	if (likely(needed <= *bytes))
		return true;

	size_t larger = align_up(2 * needed, OS_PAGE_SIZE);
	void *grown = os_remap(*(void **)items, *bytes, larger);

	if (!grown)
		return false;
	*(void **)items = grown;
	*bytes = larger;
	return true;
}
