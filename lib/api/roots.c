// SPDX-License-Identifier: MIT
/* Root ranges, fiber stacks and scanners. Built with -fexceptions, for pgc_stack_park. */
#include <pagegc/roots.h>

#include "api/init.h"
#include "heap/heap.h"
#include "os/peek.h"
#include "roots/fibers.h"
#include "roots/ranges.h"

#include <stdlib.h>
#include <string.h>

/* Adds a copy of `item`, and returns that. NULL with ENOMEM or EEXIST. */
static void *add_copy(struct tree *tree, const void *item, size_t size)
{
	void *copy = malloc(size);

	if (!copy) {
		errno = ENOMEM;
		return NULL;
	}
	ranges_lock();

	bool is_added = tree_add(tree, memcpy(copy, item, size));

	if (is_added && tree == &fiber_stacks)
		fiber_enlist(copy);
	ranges_unlock();
	if (is_added)
		return copy;
	free(copy);
	errno = EEXIST;
	return NULL;
}

static bool remove_copy(struct tree *tree, const void *key)
{
	ranges_lock();

	void *copy = tree_remove(tree, key);
	bool was_there = copy;

	if (copy && tree == &fiber_stacks)
		fiber_delist(copy);
	ranges_unlock();
	free(copy);
	return was_there;
}

static bool is_memory(struct range range)
{
	return range.start && range.start <= range.end && range_size(range) <= PTRDIFF_MAX &&
	       os_is_mapped(range);
}

int pgc_roots_add(void *start, size_t size)
{
	struct range wanted = { (uintptr_t)start, (uintptr_t)start + size };

	if (refuse_in_scanner())
		return -1;
	if (!is_memory(wanted))
		return fail(EINVAL, "the %zu bytes at %p are not all mapped, and cannot be roots",
			    size, start);
	if (!os_is_readable(wanted))
		return fail(EINVAL, "the %zu bytes at %p are not all readable, and cannot be roots",
			    size, start);

	struct root_range *range = malloc(sizeof(*range));

	if (!range)
		return fail(ENOMEM, "no memory to record a root range");
	*range = (struct root_range){ .memory = wanted };
	ranges_lock();

	bool is_added = root_ranges_add(range);

	if (is_added && heap_is_ready())
		root_ranges_prepare_one(range);
	ranges_unlock();
	if (is_added)
		return 0;
	free(range);
	return fail(EEXIST, "a root range already starts at %p", start);
}

int pgc_roots_remove(void *start)
{
	if (refuse_in_scanner())
		return -1;
	ranges_lock();

	struct root_range *range = root_ranges_remove((uintptr_t)start);

	ranges_unlock();
	if (!range)
		return fail(ENOENT, "no root range starts at %p", start);
	free(range);
	return 0;
}

static int check_stack(struct range memory)
{
	void *start = (void *)memory.start;
	size_t size = range_size(memory);
	char last;

	if (!size)
		return fail(EINVAL, "the stack at %p has the size 0", start);
	if (!is_memory(memory))
		return fail(EINVAL, "the %zu bytes at %p are not all mapped, and cannot be a stack",
			    size, start);
	if (range_contains(heap_range(), memory.start))
		return fail(EINVAL, "the stack at %p lies in the heap", start);
	if (!os_peek(&last, memory.end - 1, 1))
		return fail(EINVAL, "the stack at %p ends in a guard page; it may only begin so",
			    start);
	return 0;
}

pgc_stack *pgc_stack_add(void *start, size_t size)
{
	struct range memory = { (uintptr_t)start, (uintptr_t)start + size };

	if (refuse_in_scanner() || check_stack(memory))
		return NULL;

	struct pgc_stack *stack =
		add_copy(&fiber_stacks, &(struct pgc_stack){ .memory = memory }, sizeof(*stack));

	if (stack)
		mutator_note_stack(memory);
	else if (errno == EEXIST)
		fail(EEXIST, "the %zu bytes at %p overlap another fiber's stack", size, start);
	else
		fail(ENOMEM, "no memory to record a stack");
	return stack;
}

int pgc_stack_remove(void *start)
{
	if (refuse_in_scanner())
		return -1;
	if (!remove_copy(&fiber_stacks, &(struct pgc_stack){ .memory.start = (uintptr_t)start }))
		return fail(ENOENT, "no fiber's stack starts at %p", start);
	return 0;
}

static bool is_on_own_stack(uintptr_t sp)
{
	struct range own = this_mutator.stack;

	/* The kernel leaves a gap below the main stack, however far that has grown. */
	return range_contains(own, sp) || (this_mutator.is_main && sp < own.start &&
					   os_is_mapped((struct range){ sp, own.end }));
}

struct parking {
	struct pgc_stack *stack;
	const struct context **slot;
};

static void unpark(const struct parking *parking)
{
	if (parking->stack)
		fiber_begin_change(parking->stack);
	WRITE_ONCE(*parking->slot, NULL);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

int pgc_stack_park(pgc_stack *stack, void (*switch_away)(void *argument), void *argument)
{
	struct context context;
	uintptr_t here = (uintptr_t)&context;

	if (!switch_away)
		return fail(EINVAL, "pgc_stack_park needs a function to run");
	if (this_mutator.blocking)
		return fail(EPERM, "a function run by pgc_blocking may not switch stacks");
	if (world_attach())
		return -1;
	if (stack ? !range_contains(stack->memory, here) : !is_on_own_stack(here))
		return fail(EINVAL, "pgc_stack_park: the caller is not on %s",
			    stack ? "that stack" : "the thread's own stack");

	/* Another thread may resume a fiber, so no thread-local is used after the switch. */
	const struct parking parking
		__attribute__((cleanup(unpark), unused)) = { stack, stack ? &stack->parked :
									    &this_mutator.parked };

	context_capture(&context);
	if (stack) {
		/* A longjmp may have left the last call. */
		fiber_begin_change(stack);
		store_release(stack->parked, &context);
		fiber_has_parked(stack);
	} else if (!range_contains(this_mutator.inner_stacks, here)) {
		/* A stack that was carved out of the thread's own has live frames below it. */
		store_release(this_mutator.parked, &context);
	}
	switch_away(argument);
	PGC_KEEP_ALIVE(argument);
	return 0;
}

int pgc_scanner_add(pgc_scanner *function, void *data)
{
	if (refuse_in_scanner())
		return -1;
	if (!function)
		return fail(EINVAL, "pgc_scanner_add needs a function to run");
	if (add_copy(&root_scanners, &(struct scanner){ .function = function, data },
		     sizeof(struct scanner)))
		return 0;
	if (errno == EEXIST)
		return fail(EEXIST, "that scanner was already added with the data %p", data);
	return fail(ENOMEM, "no memory to record a scanner");
}

int pgc_scanner_remove(pgc_scanner *function, void *data)
{
	if (refuse_in_scanner())
		return -1;
	if (!remove_copy(&root_scanners, &(struct scanner){ .function = function, data }))
		return fail(ENOENT, "that scanner was not added with the data %p", data);
	return 0;
}

/* These have no way to fail: a root that went unreported would lose an object. */
static struct root_visitor *visitor_of(const char *call, const pgc_scan *scan)
{
	if (!this_mutator.in_scanner || !scan)
		fatal("%s is only for a running scanner, with the pgc_scan that it was given",
		      call);
	return scan->visitor;
}

void pgc_scan_range(pgc_scan *scan, const void *start, size_t size)
{
	struct range memory = { (uintptr_t)start, (uintptr_t)start + size };

	if ((size && !start) || memory.end < memory.start || size > PTRDIFF_MAX)
		fatal("pgc_scan_range: there are no %zu bytes at %p", size, start);
	scan_words(memory, visitor_of(__func__, scan));
}

void pgc_scan_value(pgc_scan *scan, uintptr_t value)
{
	scan_values(&value, 1, visitor_of(__func__, scan));
}
