/* SPDX-License-Identifier: MIT */
/*
 * A list of objects that does not keep them alive. The entries that a young collection can ignore
 * come first. It changes under the heap lock, and grows only outside pauses and slices.
 */
#pragma once
#include "base/base.h"

struct weak_entry {
	uintptr_t object;
	uint64_t note;
};

struct weak_list {
	struct weak_entry *entries;
	size_t old_count, count, bytes;
};

/* For a list or table that cannot grow. Returns -1. */
static inline int fail_to_track(size_t count)
{
	return fail(ENOMEM, "no memory to keep track of more than %zu objects of this kind", count);
}

/* To the young part. Returns 0, or -1 through fail(). */
int weak_list_add(struct weak_list *list, uintptr_t object, uint64_t note);

/* Moves an entry across the line between old and young. Another entry takes its index. */
void weak_list_make_young(struct weak_list *list, size_t index);
void weak_list_make_old(struct weak_list *list, size_t index);

/* The last old entry takes its index, and the last young one becomes the first. */
void weak_list_remove_old(struct weak_list *list, size_t index);

/* Removes the young entries whose object has been set to 0. */
void weak_list_close_gaps(struct weak_list *list);

/*
 * In a background slice or a pause: goes through the old part, and takes the heap lock only to
 * remove a few entries at a time. Returns false if it had to yield, or if `remove` has used up the
 * budget, which may be NULL. *left starts as SIZE_MAX.
 */
bool weak_list_prune(struct weak_list *list, size_t *left, bool (*must_go)(uintptr_t object),
		     void (*remove)(struct weak_list *list, size_t index), const size_t *budget);
