/* SPDX-License-Identifier: MIT */
/* Root ranges that were asked for. Every call but the first needs the lock. */
#pragma once
#include "base/base.h"
#include "base/tree.h"

struct root_range {
	struct tree_node node;
	struct range memory;
};

/*
 * Taken after the heap lock, and held throughout a stop: its holder is never a stopped thread. It
 * is recursive, because a program that has stopped the world through libgc may call an interposer.
 * Call no malloc or free under it: the program's may take the loader's lock.
 */
void ranges_lock(void);
void ranges_unlock(void);

/* `range` stays the caller's, and in place until it is removed. False if its start is taken. */
bool ranges_add(struct root_range *range);
/* Returns what was added with this start, or NULL. */
struct root_range *ranges_remove(uintptr_t start);

void ranges_each(void (*visit)(void *range, void *argument), void *argument);
