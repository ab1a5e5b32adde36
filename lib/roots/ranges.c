// SPDX-License-Identifier: MIT
#include "roots/ranges.h"

static int compare_starts(const void *a, const void *b)
{
	const struct root_range *first = a, *second = b;

	return compare_words(first->memory.start, second->memory.start);
}

static struct tree tree = { .compare = compare_starts };

bool ranges_add(struct root_range *range)
{
	return tree_add(&tree, range);
}

struct root_range *ranges_remove(uintptr_t start)
{
	return tree_remove(&tree, &(struct root_range){ .memory.start = start });
}

void ranges_each(void (*visit)(void *range, void *argument), void *argument)
{
	tree_each(&tree, visit, argument);
}
