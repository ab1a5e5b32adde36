// SPDX-License-Identifier: MIT
/* Root ranges, fiber stacks and scanners. Built with -fexceptions, for pgc_stack_park. */
#include <pagegc/roots.h>

#include "heap/heap.h"
#include "os/peek.h"
#include "roots/fibers.h"
#include "roots/ranges.h"
#include "roots/scan.h"
#include "roots/scanners.h"

#include <errno.h>
#include <stdlib.h>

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
	int error = ENOMEM;

	if (range) {
		range->memory = wanted;
		ranges_lock();
		error = ranges_add(range) ? 0 : EEXIST;
		ranges_unlock();
	}
	if (!error)
		return 0;
	free(range);
	if (error == EEXIST)
		return fail(error, "a root range already starts at %p", start);
	return fail(error, "no memory to record a root range");
}

int pgc_roots_remove(void *start)
{
	if (refuse_in_scanner())
		return -1;
	ranges_lock();

	struct root_range *range = ranges_remove((uintptr_t)start);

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

	struct pgc_stack *stack = malloc(sizeof(*stack));
	int error = ENOMEM;

	if (stack) {
		*stack = (struct pgc_stack){ .memory = memory };
		ranges_lock();
		error = fibers_add(stack) ? 0 : EEXIST;
		ranges_unlock();
	}
	if (!error) {
		mutator_note_stack(memory);
		return stack;
	}
	free(stack);
	if (error == EEXIST)
		fail(error, "the %zu bytes at %p overlap another fiber's stack", size, start);
	else
		fail(error, "no memory to record a stack");
	return NULL;
}

int pgc_stack_remove(void *start)
{
	if (refuse_in_scanner())
		return -1;
	ranges_lock();

	struct pgc_stack *stack = fibers_remove((uintptr_t)start);

	ranges_unlock();
	if (!stack)
		return fail(ENOENT, "no fiber's stack starts at %p", start);
	free(stack);
	return 0;
}

static bool is_on_own_stack(uintptr_t sp)
{
	struct range own = this_mutator.stack;

	/* The kernel leaves a gap below the main stack, however far that has grown. */
	return range_contains(own, sp) || (this_mutator.is_main && sp < own.start &&
					   os_is_mapped((struct range){ sp, own.end }));
}

static void unpark(const struct context ***slot)
{
	WRITE_ONCE(**slot, NULL);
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
	const struct context **slot __attribute__((cleanup(unpark))) =
		stack ? &stack->parked : &this_mutator.parked;

	context_capture(&context);
	/* A stack that was carved out of the thread's own has live frames below it. */
	if (stack || !range_contains(this_mutator.inner_stacks, here))
		store_release(*slot, &context);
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

	struct scanner *scanner = malloc(sizeof(*scanner));
	int error = ENOMEM;

	if (scanner) {
		*scanner = (struct scanner){ .function = function, .data = data };
		ranges_lock();
		error = scanners_add(scanner) ? 0 : EEXIST;
		ranges_unlock();
	}
	if (!error)
		return 0;
	free(scanner);
	if (error == EEXIST)
		return fail(error, "that scanner was already added with the data %p", data);
	return fail(error, "no memory to record a scanner");
}

int pgc_scanner_remove(pgc_scanner *function, void *data)
{
	if (refuse_in_scanner())
		return -1;
	ranges_lock();

	struct scanner *scanner =
		scanners_remove((struct scanner){ .function = function, .data = data });

	ranges_unlock();
	if (!scanner)
		return fail(ENOENT, "that scanner was not added with the data %p", data);
	free(scanner);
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
