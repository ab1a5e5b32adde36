// SPDX-License-Identifier: MIT
/*
 * A thread may be stopped anywhere in a switch, so a stack is scanned in every way that applies:
 *
 * - from the sp of a thread that is on it, with that thread's registers;
 * - from its parked context, which is set before the switch begins and until after the switch back
 *   has ended, while the callers' frames do not change;
 * - whole, if neither is known.
 */
#include "os/os.h"
#include "os/peek.h"
#include "roots/hidden/derived.h"
#include "roots/registry.h"

enum { BLOCK_SIZE = 512 };

/* Asked in each pause, because a stack may grow into its guard pages, or get them late. */
static uintptr_t end_of_guard(struct range memory)
{
	uintptr_t guard = align_down(memory.start, OS_PAGE_SIZE);
	uintptr_t usable = align_up(memory.end, OS_PAGE_SIZE);
	char byte;

	if (os_peek(&byte, memory.start, 1))
		return memory.start;
	/* Most guards are small. */
	for (size_t step = OS_PAGE_SIZE; usable - guard > OS_PAGE_SIZE; step *= 2) {
		step = min_size(step, align_down((usable - guard) / 2, OS_PAGE_SIZE));
		if (os_peek(&byte, guard + step, 1))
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

void scan_fiber(void *item, void *visitor)
{
	struct pgc_stack *stack = item;

	scan_enter(PGC_ROOT_FIBER, 0, stack->memory.start);
	if (is_parked(stack->parked)) {
		scan_parked(stack->parked, stack->memory.end, visitor);
	} else if (!stack->has_thread) {
		struct range used = used_part(stack->memory);

		scan_words(used, visitor);
		derived_scan(NULL, &used, 1, visitor);
	}
	stack->has_thread = false;
}
