// SPDX-License-Identifier: MIT
/* The roots of all threads and fibers, and which threads need no new scan. */
#include "roots/fibers.h"
#include "thread/stop.h"

static __thread struct idle_source this_source;

/* Static thread-locals lie at the same distances in each thread. */
static uintptr_t source_offset(void)
{
	/* Volatile, or gcc subtracts in a way that the linker rejects. */
	volatile uintptr_t source = (uintptr_t)&this_source, mutator = (uintptr_t)&this_mutator;

	return source - mutator;
}

static struct idle_source *source_of(const struct mutator *mutator)
{
	return (struct idle_source *)((uintptr_t)mutator + source_offset());
}

static struct mutator *thread_of(struct idle_source *source)
{
	return (struct mutator *)((uintptr_t)source - source_offset());
}

static void on_change(struct idle_source *source)
{
	struct mutator *mutator = thread_of(source);

	mutator->stillness = HAS_RUN;
	stop_make_active(mutator);
}

void forget_thread(struct mutator *mutator)
{
	idle_forget(source_of(mutator));
}

/* Without the records in it that a pause changes. */
static void watch_except(struct range memory, const struct range *holes, size_t count)
{
	if (memory.start >= memory.end)
		return;
	if (!count) {
		idle_watch(memory);
		return;
	}
	watch_except(range_overlap(memory, (struct range){ 0, holes->start }), holes + 1,
		     count - 1);
	watch_except(range_overlap(memory, (struct range){ holes->end, UINTPTR_MAX }), holes + 1,
		     count - 1);
}

static void guess_new_blocks(struct idle_source *source, struct root_visitor *visitor)
{
	scan_new_blocks(thread_of(source), visitor);
}

static void scan_thread(struct idle_source *source, struct root_visitor *visitor)
{
	struct mutator *mutator = thread_of(source);

	scan_enter(PGC_ROOT_RUNTIME, mutator->tid, 0);
	idle_guess(source, mutator->stillness == IS_SETTLED, guess_new_blocks, visitor);
	scan_temporary_buffers(mutator, visitor);
	scan_thread_locals(mutator, visitor);
	scan_stacks(mutator, visitor);
}

/* Its registers and the values of its keys have no address that another thread could know. */
static void watch_thread(struct idle_source *source)
{
	const struct mutator *mutator = thread_of(source);
	const struct range records[] = {
		{ (uintptr_t)mutator, (uintptr_t)(mutator + 1) },
		{ (uintptr_t)mutator->buffer, (uintptr_t)(mutator->buffer + 1) },
		{ (uintptr_t)source, (uintptr_t)(source + 1) },
	};

	idle_watch_frames(mutator->context, mutator->lowest_root, own_stack_end(mutator));
	watch_except(static_thread_locals(mutator), records, ARRAY_SIZE(records));
}

static bool is_on_own_stack(const struct mutator *mutator)
{
	const uintptr_t lowest = mutator->lowest_root;

	return range_contains(mutator->stack, lowest) && !mutator->parked &&
	       !range_contains(mutator->inner_stacks, lowest) &&
	       !range_contains(mutator->signal_stack, lowest) && !fibers_find(lowest);
}

/* A blocking region may not move pointers, but could get new blocks of thread-locals. */
static bool may_settle(struct idle_source *source)
{
	const struct mutator *mutator = thread_of(source);

	if (mutator == &this_mutator || mutator->context->interrupted ||
	    own_stack_end(mutator) - mutator->lowest_root > IDLE_FRAMES_LIMIT ||
	    !is_on_own_stack(mutator) || has_temporary_buffers(mutator))
		return false;
	return mutator->transfer ? !transfer_reads_slots(mutator->transfer) :
				   !has_dynamic_thread_locals();
}

static const struct idle_kind threads = { scan_thread, may_settle, watch_thread, on_change };

static void unsettle_all(void)
{
	for_each_mutator(mutator)
		if (mutator->stillness == IS_SETTLED) {
			forget_thread(mutator);
			on_change(source_of(mutator));
		}
}

void scan_threads_and_fibers(struct root_visitor *visitor)
{
	static uint64_t settled_with;
	const uint64_t libraries = survey_thread_locals();

	if (visitor->is_uncached) {
		fibers_begin_uncached_scan();
		for_each_mutator(mutator)
			scan_thread(source_of(mutator), visitor);
		tree_each(&fiber_stacks, scan_fiber, visitor);
		return;
	}

	/* A new library's thread-locals are not watched yet. */
	if (libraries != settled_with)
		unsettle_all();
	settled_with = libraries;
	for_each_active_mutator(mutator)
		if (mutator->stillness != IS_SETTLED)
			forget_thread(mutator);
	fibers_unsettle_resumed();
	idle_check(visitor);
	for_each_active_mutator(mutator)
		idle_scan(&threads, source_of(mutator), &mutator->stillness, visitor);
	scan_unsettled_fibers(visitor);
}
