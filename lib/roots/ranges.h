/* SPDX-License-Identifier: MIT */
/* Root ranges that were asked for. Every call needs ranges_lock. */
#pragma once
#include "base/tree.h"
#include "thread/world.h"

struct root_range {
	struct tree_node node;
	struct range memory;
};

/* `range` stays the caller's, and in place until it is removed. False if its start is taken. */
bool ranges_add(struct root_range *range);
/* Returns what was added with this start, or NULL. */
struct root_range *ranges_remove(uintptr_t start);

void ranges_each(void (*visit)(void *range, void *argument), void *argument);
