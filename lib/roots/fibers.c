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

#include "base/list.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/signals.h"
#include "roots/hidden/derived.h"
#include "roots/stack_cache.h"
#include "thread/stop_signal.h"

enum { BLOCK_SIZE = 512 };

static struct pgc_stack *unsettled; /* under ranges_lock */
static struct pgc_stack *resumed; /* settled ones that have run; a stack that takes no lock */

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

static struct pgc_stack *fiber_of(struct idle_source *source)
{
	return (struct pgc_stack *)((uintptr_t)source - offsetof(struct pgc_stack, idle));
}

static void on_change(struct idle_source *source)
{
	struct pgc_stack *stack = fiber_of(source);

	/* It may be about to run, and then must not settle. */
	if (stack->stillness == IS_SETTLED)
		stack->stillness = HAS_RUN;
	fiber_enlist(stack);
}

void fiber_enlist(struct pgc_stack *stack)
{
	if (stack->link)
		return;
	/* No scan has cleared it while the stack was settled. */
	stack->has_thread = false;
	list_push(unsettled, stack, next, link);
}

void fiber_delist(struct pgc_stack *stack)
{
	fibers_unsettle_resumed();
	idle_forget(&stack->idle);
	stack_cache_forget(stack->memory.end);
	if (stack->link)
		list_remove(stack, next, link);
}

/* A handler that preempts the fiber parks it too, and must find it either listed or untouched. */
void fiber_announce(struct pgc_stack *stack)
{
	const uint64_t faults = OS_URGENT_SIGNALS | os_signal_bit(SIGTRAP);
	const uint64_t mask =
		os_mask_signals(SIG_BLOCK, stop_signal_spare(stop_signal_blockable() & ~faults));

	if (READ_ONCE(stack->must_announce)) {
		WRITE_ONCE(stack->must_announce, false);
		stack->next_resumed = READ_ONCE(resumed);
		while (!compare_exchange(resumed, &stack->next_resumed, stack, __ATOMIC_RELEASE))
			;
	}
	os_mask_signals(SIG_SETMASK, mask);
}

void fibers_unsettle_resumed(void)
{
	for (struct pgc_stack *stack = __atomic_exchange_n(&resumed, NULL, __ATOMIC_ACQUIRE); stack;
	     stack = stack->next_resumed) {
		idle_forget(&stack->idle);
		fiber_enlist(stack);
	}
}

static void clear_has_thread(void *item, void *unused)
{
	(void)unused;
	((struct pgc_stack *)item)->has_thread = false;
}

void fibers_begin_uncached_scan(void)
{
	tree_each(&fiber_stacks, clear_has_thread, NULL);
}

static void scan_source(struct idle_source *source, struct root_visitor *visitor)
{
	scan_fiber(fiber_of(source), visitor);
}

static bool may_settle(struct idle_source *source)
{
	const struct pgc_stack *stack = fiber_of(source);

	return is_parked(stack->parked) && !stack->has_thread &&
	       stack->memory.end - stack->parked->sp <= IDLE_FRAMES_LIMIT;
}

static void watch_fiber(struct idle_source *source)
{
	const struct pgc_stack *stack = fiber_of(source);

	idle_watch_frames(stack->parked, stack->parked->sp, stack->memory.end);
}

/* The frames of this one, and the record of the one after it. */
static void prefetch_fiber(const struct pgc_stack *stack)
{
	for (size_t at = 0; at < sizeof(*stack) + CACHE_LINE; at += CACHE_LINE)
		prefetch((uintptr_t)stack->next + at);
	for (size_t at = 0; stack->parked && at < 2 * sizeof(*stack->parked); at += CACHE_LINE)
		prefetch((uintptr_t)stack->parked + at - CACHE_LINE);
}

void scan_unsettled_fibers(struct root_visitor *visitor)
{
	static const struct idle_kind fibers = { scan_source, may_settle, watch_fiber, on_change };

	for (struct pgc_stack *stack = unsettled, *next; stack; stack = next) {
		if ((next = stack->next))
			prefetch_fiber(next);
		idle_scan(&fibers, &stack->idle, &stack->stillness, visitor);
		if (stack->stillness == IS_SETTLED) {
			stack->must_announce = true;
			list_remove(stack, next, link);
		}
	}
}

void fibers_each_unsettled(void (*visit)(const struct pgc_stack *stack))
{
	fibers_unsettle_resumed();
	for (const struct pgc_stack *stack = unsettled; stack; stack = stack->next)
		visit(stack);
}
