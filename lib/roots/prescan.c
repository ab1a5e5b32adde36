// SPDX-License-Identifier: MIT
#include "roots/prescan.h"

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "os/array.h"
#include "os/peek.h"
#include "roots/fibers.h"
#include "roots/hidden/derived.h"
#include "roots/stack_cache.h"

/* Less is not worth a second harvest, and a second stop. */
enum { MIN_OWN_BYTES = 256 * KIB, MIN_OTHERS_BYTES = 512 * KIB };
/* So much of a thread's innermost frames is expected to change as soon as it runs. */
enum { BUSY_BYTES = 32 * KIB };

struct grown_stack {
	struct context context;
	uintptr_t end;
};

static ARRAY_OF(struct grown_stack) grown;

/* Empty if the thread is on neither a fiber's stack nor its own. */
static struct range frames_of(const struct mutator *mutator)
{
	const uintptr_t sp = mutator->context->sp;
	const struct pgc_stack *fiber = fibers_find(sp);

	if (fiber)
		return (struct range){ sp, fiber->memory.end };

	const struct range frames = { sp, max_size(sp, own_stack_end(mutator)) };
	/* The kernel leaves a gap below the main stack, however far that has grown. */
	const bool is_own = range_contains(mutator->stack, sp) ||
			    (mutator->is_main && range_size(frames) && os_is_mapped(frames));

	return is_own && !range_contains(mutator->inner_stacks, sp) ? frames :
								      (struct range){ sp, sp };
}

void prescan_own_stack(void)
{
	if (!page_watch_is_possible(heap.barrier))
		return;
	KEEP_ERRNO;
	ranges_lock();

	const struct range frames = frames_of(&this_mutator);

	if (stack_cache_growth(frames) + stack_cache_last_scanned(frames) >= MIN_OWN_BYTES)
		stack_cache_fill(this_mutator.context, frames);
	ranges_unlock();
}

static void note_if_grown(const struct context *context, struct range frames)
{
	struct frame_walk walk;

	if (stack_cache_growth(frames) < MIN_OTHERS_BYTES)
		return;
	unwind_refresh();
	walk_begin(&walk, context, (struct stacks){ &frames, 1 }, false);
	walk_scan(&walk, frames.start + BUSY_BYTES, NULL);
	if (!walk.has_ended && range_contains(frames, walk.context.sp))
		(void)array_append(grown, (struct grown_stack){ walk.context, frames.end });
}

static void note_parked(const struct context *context, uintptr_t end)
{
	if (context && end - (uintptr_t)context >= MIN_OTHERS_BYTES && is_parked(context))
		note_if_grown(context, (struct range){ context->sp, end });
}

static void note_fiber(const struct pgc_stack *stack)
{
	note_parked(stack->parked, stack->memory.end);
}

pid_t prescan_and_stop(uint64_t *started_ns)
{
	const pid_t last = world_stop();

	if (!page_watch_is_possible(heap.barrier))
		return last;
	KEEP_ERRNO;
	for_each_active_mutator(mutator) {
		if (mutator->parked)
			note_parked(mutator->parked, own_stack_end(mutator));
		if (mutator != &this_mutator)
			note_if_grown(mutator->context, frames_of(mutator));
	}
	fibers_each_unsettled(note_fiber);
	if (!grown.count)
		return last;

	/* The stacks stay mapped: a thread ends under the heap lock, and a fiber under this one. */
	ranges_lock();
	world_resume();
	for (const struct grown_stack *stack = grown.items; grown.count; grown.count--, stack++)
		stack_cache_fill(&stack->context, (struct range){ stack->context.sp, stack->end });
	ranges_unlock();
	*started_ns = os_now_ns();
	return world_stop();
}
