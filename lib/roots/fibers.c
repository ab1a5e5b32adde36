// SPDX-License-Identifier: MIT
/*
 * A thread may be stopped anywhere in a switch, so a stack is scanned in every way that applies:
 *
 * - from the sp of a thread that is on it, with that thread's registers;
 * - from its parked context, which is set before the switch begins and until after the switch back
 *   has ended, while the callers' frames do not change;
 * - whole, if neither is known.
 */
#include "roots/fibers.h"

#include "os/os.h"
#include "os/peek.h"
#include "roots/hidden/derived.h"
#include "roots/scan.h"

enum { BLOCK_SIZE = 512 };

/* Stacks that overlap are equal. */
static int compare_stacks(const void *a, const void *b)
{
	const struct pgc_stack *first = a, *second = b;

	return (first->memory.start >= second->memory.end) -
	       (first->memory.end <= second->memory.start);
}

static struct tree tree = { .compare = compare_stacks };

bool fibers_add(struct pgc_stack *stack)
{
	return tree_add(&tree, stack);
}

struct pgc_stack *fibers_find(uintptr_t address)
{
	return tree_find(&tree, &(struct pgc_stack){ .memory = { address, address + 1 } });
}

struct pgc_stack *fibers_remove(uintptr_t start)
{
	struct pgc_stack *stack = fibers_find(start);

	return stack && stack->memory.start == start ? tree_remove(&tree, stack) : NULL;
}

static bool is_readable(uintptr_t address)
{
	char byte;

	return os_peek(&byte, address, 1);
}

/* Asked in each pause, because a stack may grow into its guard pages, or get them late. */
static uintptr_t end_of_guard(struct range memory)
{
	uintptr_t guard = align_down(memory.start, OS_PAGE_SIZE);
	uintptr_t usable = align_up(memory.end, OS_PAGE_SIZE);

	if (is_readable(memory.start))
		return memory.start;
	/* Most guards are small. */
	for (size_t step = OS_PAGE_SIZE; usable - guard > OS_PAGE_SIZE; step *= 2) {
		step = min_size(step, align_down((usable - guard) / 2, OS_PAGE_SIZE));
		if (is_readable(guard + step))
			usable = guard + step;
		else
			guard += step;
	}
	return min_size(usable, memory.end);
}

/* Not memcmp, which a sanitizer would check. */
reads_any_memory static bool is_zero_block(uintptr_t start)
{
	typedef uint64_t words __attribute__((vector_size(16), aligned(1)));
	words any = { 0 };

#pragma GCC unroll 8
	for (size_t i = 0; i < BLOCK_SIZE / sizeof(words); i++)
		any |= ((const words *)start)[i];
	return !(any[0] | any[1]);
}

/* Without the guard pages, and the zeros that the stack has never reached. */
static struct range used_part(struct range memory)
{
	uintptr_t at = end_of_guard(memory);

	while (memory.end - at > BLOCK_SIZE && is_zero_block(at))
		at += BLOCK_SIZE;
	return (struct range){ at, memory.end };
}

struct walk {
	struct root_visitor *visitor;
	bool complete;
};

static void scan_fiber(void *item, void *data)
{
	struct pgc_stack *stack = item;
	struct walk *walk = data;

	scan_enter(PGC_ROOT_FIBER, 0, stack->memory.start);
	if (is_parked(stack->parked)) {
		walk->complete &= scan_parked(stack->parked, stack->memory.end, walk->visitor);
	} else if (!stack->has_thread) {
		struct range used = used_part(stack->memory);

		scan_words(used, walk->visitor);
		walk->complete &= derived_scan_frameless(used, walk->visitor);
	}
	stack->has_thread = false;
}

bool scan_fibers(struct root_visitor *visitor)
{
	struct walk walk = { visitor, true };

	tree_each(&tree, scan_fiber, &walk);
	return walk.complete;
}
