/* SPDX-License-Identifier: MIT */
/*
 * A list of objects that does not keep them alive. The entries that a young collection can ignore
 * come first. It changes under the heap lock, and grows only outside pauses.
 */
#pragma once
#include "base/base.h"

struct weak_list_entry {
	uintptr_t object;
	uint64_t note;
};

struct weak_list {
	struct weak_list_entry *entries;
	size_t old_count, count, capacity;
	uint32_t *scratch; /* WEAK_LIST_SCRATCH of them for each entry of capacity; growth zeroes
			      them */
};

enum { WEAK_LIST_SCRATCH = 4 };

static inline bool weak_list_is_full(const struct weak_list *list)
{
	return list->count == list->capacity;
}

/* Moves the entries. Returns 0, or -1 through fail(). */
int weak_list_grow(struct weak_list *list);

static inline void weak_list_add(struct weak_list *list, uintptr_t object, uint64_t note)
{
	list->entries[list->count++] = (struct weak_list_entry){ object, note };
}

/* Moves an entry across the line between old and young. Another entry takes its index. */
void weak_list_make_young(struct weak_list *list, size_t index);
void weak_list_make_old(struct weak_list *list, size_t index);

/* The last old entry takes its index, and the last young one becomes the first. */
void weak_list_remove_old(struct weak_list *list, size_t index);

/* Removes the young entries whose object has been set to 0. */
void weak_list_close_gaps(struct weak_list *list);

/* Where an object's address belongs in a table of 1 << bits places. */
static inline size_t weak_list_hash(uintptr_t object, unsigned int bits)
{
	return object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}
