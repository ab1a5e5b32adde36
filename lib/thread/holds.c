// SPDX-License-Identifier: MIT
#include "thread/holds.h"

#include "os/os.h"
#include "os/peek.h"
#include "os/rebind.h"
#include "thread/ranges.h"
#include "thread/scan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/*
 * A digital search tree, in which the bits of a key's hash lead the way. It needs no memory of its
 * own: the program's malloc may take a lock of a pause, and so must not run under ranges_lock.
 */
static struct hold *root;
static bool was_used;

/* The link that leads to the hold with this key, or would. */
static struct hold **link_to(uintptr_t key)
{
	struct hold **link = &root;

	for (uint64_t way = key * UINT64_C(0x9e3779b97f4a7c15); *link && (*link)->key != key;
	     way <<= 1)
		link = &(*link)->children[way >> 63];
	return link;
}

/* Any leaf below it can take its place. */
static struct hold *unlink_hold(uintptr_t key)
{
	struct hold **link = link_to(key), **last = link, *hold = *link;

	if (!hold)
		return NULL;
	while ((*last)->children[0] || (*last)->children[1])
		last = &(*last)->children[!(*last)->children[0]];

	struct hold *leaf = *last;

	*last = NULL;
	if (leaf != hold) {
		memcpy(leaf->children, hold->children, sizeof(leaf->children));
		*link = leaf;
	}
	return hold;
}

struct hold *hold_find(uintptr_t key)
{
	return *link_to(key);
}

static struct hold *add(const struct hold *wanted, const void *first_value)
{
	int saved_errno = errno;
	struct hold *hold = calloc(1, sizeof(*hold) + wanted->count * sizeof(hold->values[0]));

	if (hold) {
		*hold = *wanted;
		ranges_lock();
		WRITE_ONCE(was_used, true);
		if (first_value)
			hold->values[0] = (uintptr_t)first_value;
		if (wanted->is_of_frame)
			*(struct hold **)wanted->key = hold;

		struct hold *left_over = unlink_hold(hold->key);

		*link_to(hold->key) = hold;
		ranges_unlock();
		free(left_over);
	}
	errno = saved_errno;
	return hold;
}

struct hold *hold_add(const struct hold *wanted)
{
	return add(wanted, NULL);
}

void hold_value(uintptr_t key, const void *value)
{
	if (!may_point_into_heap((uintptr_t)value))
		return;
	for (unsigned int tries = 0; !add(&(struct hold){ .key = key, .count = 1 }, value);)
		if (!os_wait_for_memory(ENOMEM, &tries))
			fatal("no memory to keep an object that the C library was given");
}

uintptr_t hold_remove(uintptr_t key)
{
	/* Most programs never have one, and need not wait for pauses. */
	if (!READ_ONCE(was_used))
		return 0;
	ranges_lock();

	struct hold *hold = unlink_hold(key);
	uintptr_t value = hold && hold->count ? hold->values[0] : 0;

	ranges_unlock();
	free(hold);
	return value;
}

static bool has_its_frame(const struct hold *hold)
{
	uintptr_t local;

	return os_peek(&local, hold->key, sizeof(local)) == sizeof(local) &&
	       local == (uintptr_t)hold;
}

static void scan_hold(struct hold *hold, struct root_visitor *visitor)
{
	uintptr_t mapped = min_size(hold->memory.end, align_up(hold->memory.start, OS_PAGE_SIZE));

	/* Then the call that frees it may have slipped past. */
	if (rebind_is_used())
		mapped = hold->memory.start;
	/* Its memory goes when a call has its frame at the same place. */
	if (hold->is_abandoned || (hold->is_of_frame && !has_its_frame(hold))) {
		hold->is_abandoned = true;
		return;
	}
	scan_words(
		(struct range){ (uintptr_t)hold->values, (uintptr_t)(hold->values + hold->count) },
		visitor);
	scan_words((struct range){ hold->memory.start, mapped }, visitor);
	scan_words_warily((struct range){ mapped, hold->memory.end }, visitor);
	scan_words_warily(hold->unowned, visitor);
}

static void scan_tree(struct hold *hold, struct root_visitor *visitor)
{
	for (; hold; hold = hold->children[1]) {
		scan_hold(hold, visitor);
		scan_tree(hold->children[0], visitor);
	}
}

void scan_holds(struct root_visitor *visitor)
{
	scan_enter(PGC_ROOT_RUNTIME, 0, 0);
	scan_tree(root, visitor);
}
