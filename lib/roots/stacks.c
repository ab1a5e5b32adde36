// SPDX-License-Identifier: MIT
/* Which memory holds a stopped thread's frames. */
#include "heap/heap.h"
#include "heap/model.h"
#include "os/peek.h"
#include "os/proc.h"
#include "os/tls.h"
#include "roots/hidden/derived.h"
#include "roots/registry.h"
#include "roots/stack_cache.h"

#include <ucontext.h>

/* So much above a stack's frames is read without asking whether it belongs to the stack. */
#define STACK_SLACK (64 * MIB)
/* More than the frame of pgc_stack_park has below its context. */
#define PARK_FRAME_LIMIT KIB
/* More than the frames that world_leave_frames is meant for. */
#define OWN_FRAMES_LIMIT (8 * KIB)

uintptr_t own_stack_end(const struct mutator *mutator)
{
	uintptr_t thread_locals = tls_static_range(mutator->thread_pointer).start;

	return range_contains(mutator->stack, thread_locals) ? thread_locals : mutator->stack.end;
}

static struct range own_stack(const struct mutator *mutator)
{
	struct range stack = { mutator->stack.start, own_stack_end(mutator) };

	/* The kernel leaves a gap below the main stack, however far that has grown. */
	if (mutator->is_main && (!range_contains(stack, mutator->lowest_root) ||
				 range_contains(mutator->inner_stacks, mutator->lowest_root)))
		stack = os_mapped_tail((struct range){ 0, stack.end });
	return stack;
}

/* What makecontext has a coroutine's function return to. */
static uintptr_t coroutine_exit;

__attribute__((constructor)) static void find_coroutine_exit(void)
{
	uintptr_t stack[32];
	ucontext_t coroutine = { .uc_stack = { .ss_sp = stack, .ss_size = sizeof(stack) } };
	struct context entry;

	makecontext(&coroutine, find_coroutine_exit, 0);
	context_from_signal(&entry, &coroutine);
	coroutine_exit = *(uintptr_t *)entry.sp;
}

/* Where the outermost frame lies, or the end of `memory` if the frames cannot be followed there. */
static uintptr_t end_of_frames(const struct context *innermost, struct range memory)
{
	struct context context = *innermost, caller;
	struct frame frame;

	while (context.pc && context.pc != coroutine_exit) {
		enum unwind_result result =
			unwind_step(&context, (struct stacks){ &memory, 1 }, &frame, &caller);

		if (result == UNWIND_OUTERMOST)
			break;
		if (result == UNWIND_LOST || caller.sp < context.sp + !context.interrupted)
			return memory.end;
		context = caller;
	}
	return context.sp;
}

static void extend_over(uintptr_t object, void *end)
{
	*(uintptr_t *)end = max_size(*(uintptr_t *)end, object + object_model->size(object));
}

/* Of a stack that nobody declared. Its mapping may go on for gigabytes of other memory. */
static uintptr_t unknown_stack_end(const struct mutator *mutator)
{
	uintptr_t sp = mutator->lowest_root, end = sp;

	if (range_contains(heap_range(), sp)) {
		object_model->each_held((struct range){ sp - 1, sp + 1 }, false, extend_over, &end);
		return end > sp ? end : sp + STACK_SLACK;
	}
	end = os_mapping_end(sp);
	if (end - sp <= STACK_SLACK)
		return end;
	/* Without /proc. The unwinder must not run into a hole. */
	if (end == UINTPTR_MAX)
		end = os_mapped_head((struct range){ sp, ADDRESS_MASK }).end;
	return min_size(end,
			end_of_frames(mutator->context, (struct range){ sp, end }) + STACK_SLACK);
}

/* In the middle of a switch, the declared stack is another one, which may lie anywhere. */
static bool may_be_one_stack(struct range frames)
{
	return frames.start < frames.end &&
	       (range_size(frames) <= STACK_SLACK ||
		(os_is_mapped(frames) && !range_contains(frames, heap_range().start)));
}

static struct range scan_other_stack(const struct mutator *mutator, struct root_visitor *visitor)
{
	struct range frames = { mutator->lowest_root, mutator->signal_stack.end };

	if (range_contains(mutator->signal_stack, frames.start))
		return scan_words_warily(frames, visitor);
	frames.end = READ_ONCE(mutator->declared_end);
	if (range_contains(mutator->stack, frames.end - 1) || !may_be_one_stack(frames))
		frames.end = unknown_stack_end(mutator);
	return scan_words_warily(frames, visitor);
}

bool is_parked(const struct context *context)
{
	return context && (uintptr_t)context - context->sp < PARK_FRAME_LIMIT;
}

void scan_parked(const struct context *context, uintptr_t end, struct root_visitor *visitor)
{
	/* The context, and so the registers, lie in the lowest frame. */
	scan_frames(context, (struct range){ context->sp, end }, visitor);
}

/* Fails if a signal handler has come on top of the library's frames, since it may hold objects. */
static bool unwind_to(struct context *context, uintptr_t callers_sp)
{
	const struct range frames = { context->sp, callers_sp };
	struct context caller;
	struct frame frame;

	if (range_size(frames) - 1 >= OWN_FRAMES_LIMIT)
		return false;
	for (; context->sp < callers_sp; *context = caller)
		if (unwind_step(context, (struct stacks){ &frames, 1 }, &frame, &caller) !=
			    UNWIND_STEPPED ||
		    caller.interrupted)
			return false;
	for (uint32_t left = context_abi.scratch; left; left &= left - 1)
		context->registers[__builtin_ctz(left)] = 0;
	return context->sp == callers_sp;
}

/* lib/roots/fibers.c says why a thread may be stopped in the middle of a switch. */
void scan_stacks(const struct mutator *mutator, struct root_visitor *visitor)
{
	struct context callers = *mutator->context;
	bool has_left_frames = unwind_to(&callers, READ_ONCE(mutator->callers_sp));
	const struct context *context = has_left_frames ? &callers : mutator->context;
	uintptr_t lowest = has_left_frames ? callers.sp : mutator->lowest_root;
	/* A signal stack may be a local array of a fiber, with live frames below it. */
	struct pgc_stack *fiber =
		range_contains(mutator->signal_stack, lowest) ? NULL : fibers_find(lowest);
	bool is_own_parked = is_parked(mutator->parked);
	struct range own = { 0 }, stacks[2];
	bool has_left_own = true; /* and nothing says how deep it was then */

	scan_enter(PGC_ROOT_STACK, mutator->tid, 0);
	scan_values(context->registers, CONTEXT_REGISTERS, visitor);
	scan_values(&mutator->new_object, 1, visitor);
	if (mutator->transfer)
		scan_transfer(mutator->transfer, visitor);
	if (is_own_parked)
		scan_parked(mutator->parked, own_stack_end(mutator), visitor);
	if (!fiber || !is_own_parked)
		own = own_stack(mutator);

	if (fiber) {
		stacks[0] = (struct range){ lowest, fiber->memory.end };
		fiber->has_thread = true;
		has_left_own = !is_own_parked;
		scan_enter(PGC_ROOT_FIBER, mutator->tid, fiber->memory.start);
		if (has_left_own)
			scan_words(stacks[0], visitor);
	} else if (!range_contains(own, lowest)) {
		stacks[0] = scan_other_stack(mutator, visitor);
	} else {
		stacks[0] = (struct range){ lowest, own.end };
		has_left_own = range_contains(mutator->inner_stacks, lowest);
	}
	if (!has_left_own) {
		scan_frames(context, stacks[0], visitor);
		return;
	}
	scan_enter(PGC_ROOT_STACK, mutator->tid, 0);
	stacks[1] = os_mapped_tail(own);
	scan_words(stacks[1], visitor);
	derived_scan(context, stacks, 2, visitor);
}
