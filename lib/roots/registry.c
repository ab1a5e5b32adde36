// SPDX-License-Identifier: MIT
#include "roots/registry.h"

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

uintptr_t known_stack_end(uintptr_t sp)
{
	ranges_lock();

	const struct pgc_stack *fiber = fibers_find(sp);
	const struct range stack = fiber ? fiber->memory : this_mutator.stack;

	ranges_unlock();
	return range_contains(stack, sp) ? stack.end : 0;
}
