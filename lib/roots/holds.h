/* SPDX-License-Identifier: MIT */
/*
 * Roots on behalf of libc and the C++ runtime, which keep the program's pointers in malloc memory.
 * An interposer adds a hold when the runtime takes such memory, and removes it before that is
 * freed.
 *
 * The child of a vfork must not wait for a pause, which waits for its parent. So it adds and
 * removes nothing, except through hold_value, whose holds are needed after the child has gone.
 */
#pragma once
#include "base/tree.h"
#include "heap/heap.h"
#include "roots/roots.h"

struct hold {
	struct tree_node node;
	uintptr_t key;
	struct range memory; /* its start stays mapped; its end may be a guess */
	struct range unowned; /* may be freed at any time, and so costs a pause a system call */
	/* Then `key` is a local that has the hold's address, and a longjmp may leave it behind. */
	bool is_of_frame;
	bool is_abandoned;
	void (*destructor)(void *); /* for the interposer's own use */
	size_t count;
	uintptr_t values[];
};

/*
 * Adds a copy of `wanted` in place of any hold with its key. Its values are all that
 * copy_heap_words finds in `memory`, of which `count` is an estimate. Returns false for want of
 * memory. It may wait out a pause, so keep the pointers where a scan finds them until it returns.
 */
bool hold_add(const struct hold *wanted, const struct range *memory, size_t ranges);
/* The same for one value, if that points into the heap. It waits for memory, and then aborts. */
void hold_value(uintptr_t key, const void *value);
/* Returns its first value, or 0. There need not be such a hold. */
uintptr_t hold_remove(uintptr_t key);

/* Both need ranges_lock, as does a change to a hold's ranges. */
struct hold *hold_find(uintptr_t key);
void scan_holds(struct root_visitor *visitor);

/*
 * Counts the words that may point into the heap, and copies the first `limit`: narrow references as
 * the addresses that they stand for. A second call may find more, since a heap that grows comes to
 * cover mere numbers.
 */
size_t copy_heap_words(const struct range *memory, size_t ranges, uintptr_t *copies, size_t limit);

/* Whether a scan would report this word. */
static inline bool may_point_into_heap(uintptr_t word)
{
	struct range bounds = heap_range();

	return word && address_of(word) - bounds.start <= range_size(bounds);
}
