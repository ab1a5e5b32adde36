// SPDX-License-Identifier: MIT
#include "roots/registry.h"

int compare_keys(const void *a, const void *b)
{
	const struct tree_node *first = a, *second = b;

	return compare_words(*(const uintptr_t *)(first + 1), *(const uintptr_t *)(second + 1));
}

static int compare_stacks(const void *a, const void *b)
{
	const struct pgc_stack *first = a, *second = b;
	const struct range common = range_overlap(first->memory, second->memory);

	return common.start < common.end ? 0 : compare_keys(a, b);
}

static int compare_scanners(const void *a, const void *b)
{
	const struct scanner *first = a, *second = b;

	return compare_words((uintptr_t)first->function, (uintptr_t)second->function) ?:
		       compare_words((uintptr_t)first->data, (uintptr_t)second->data);
}

struct tree fiber_stacks = { .compare = compare_stacks };
struct tree root_scanners = { .compare = compare_scanners };
