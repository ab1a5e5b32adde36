// SPDX-License-Identifier: MIT
/* Sorts a thread's values into one group for each frame. docs/hidden-pointers.md has the rule. */
#include "thread/derived.h"

#include "os/os.h"
#include "thread/derived_pairs.h"
#include "thread/switches.h"
#include "thread/unwind.h"

#include <errno.h>

enum {
	/* Of a function whose code does not tell. */
	STACK_ARGUMENT_BYTES = 8 * sizeof(uintptr_t),
	FIBER_BASE_BYTES = 64,
	SCRATCH_FRAMES = 8,
	MAX_SIGNAL_FRAMES = 4096,
};

static struct pairs *pairs;

int derived_init(void)
{
	if (!pairs)
		pairs = os_map(sizeof(*pairs));
	return pairs ? unwind_init() : fail(errno, "cannot map room to scan stacks in: %m");
}

void derived_prepare(void)
{
	unwind_refresh();
}

static void add_registers(const struct context *context, uint32_t set)
{
	for (; set; set &= set - 1)
		pairs_add(pairs, context->registers[__builtin_ctz(set)]);
}

/* All that the frame and its callers can have stored. */
static struct range live_stack(const struct context *context, struct stacks stacks)
{
	uintptr_t red_zone = context->sp - (context->interrupted ? context_abi.red_zone : 0);
	struct range live = stacks_from(stacks, red_zone);

	return live.end > context->sp ? live : stacks_from(stacks, context->sp);
}

static void add_slots(const struct frame *frame, struct range live)
{
	const struct profile *profile = frame->profile;
	const struct stacks only = { &live, 1 };
	uintptr_t word;
	int32_t half;

	if (!profile->knows_slots) {
		live.end = min_size(live.end, frame->end + STACK_ARGUMENT_BYTES);
		pairs_add_words(pairs, live);
		return;
	}
	for (size_t i = 0; i < profile->slots.count; i++)
		if (stacks_read(only, frame->end + profile->slots.at[i], &word, sizeof(word)))
			pairs_add(pairs, word);
	for (size_t i = 0; i < profile->half_slots.count; i++)
		if (stacks_read(only, frame->end + profile->half_slots.at[i], &half, sizeof(half)))
			pairs_add(pairs, (intptr_t)half);
}

/*
 * A preserved register that a function has not saved still holds a value of some caller. But one
 * that never returns may use them all and save none.
 */
static uint32_t own_registers(const struct frame *frame)
{
	return frame->saved & ~(1u << context_abi.frame_pointer) ? frame->saved :
								   context_abi.preserved;
}

/* With no frames to tell apart, any two values may belong together. */
static void add_unknown(const struct context *context, struct range memory)
{
	pairs_begin_group(pairs, NULL, true);
	add_registers(context, context_abi.preserved | context_abi.scratch | 1u << context_abi.sp);
	pairs_add_words(pairs, memory);
	pairs_end_group(pairs);
}

/* A stack whose live frames may be anywhere. What is too much at once is tried in pieces. */
static void add_frameless(const struct context *context, struct range stack)
{
	const size_t piece = PAIRS_WINDOWED_SIZE;

	add_unknown(context, stack);
	for (uintptr_t at = stack.start + piece / 2; pairs->is_incomplete && at < stack.end;
	     at += piece - KIB)
		add_unknown(context, (struct range){ at, min_size(at + piece, stack.end) });
}

/* Returns the last frame that it reached, which is one of the two `contexts`. */
static const struct context *add_frames(struct context contexts[2], struct stacks stacks)
{
	struct frame frame, callee = { 0 };
	unsigned int scratch_frames = 0, signal_frames = 0;

	for (size_t depth = 0;; depth++, callee = frame) {
		struct context *context = &contexts[depth % 2], *caller = &contexts[!(depth % 2)];
		enum unwind_result result = unwind_step(context, stacks, &frame, caller);
		struct range live = live_stack(context, stacks);

		/* Only a signal's frame can lead downwards, and so into a circle. */
		signal_frames += context->interrupted;
		if (result == UNWIND_LOST || signal_frames > MAX_SIGNAL_FRAMES) {
			/*
			 * With no code to read, the usual scales and offsets are a guess: good for
			 * keeping objects alive, not for moving others. But below a fiber's first
			 * function there is no code to read.
			 */
			pairs->is_incomplete |=
				stacks.ranges[0].end - context->sp > FIBER_BASE_BYTES;
			add_unknown(context, live);
			return context;
		}
		if (!frame.profile)
			continue;

		/*
		 * gcc keeps values in scratch registers across a call if it has compiled the callee
		 * and seen that they are left alone (-fipa-ra).
		 */
		if (context->interrupted)
			scratch_frames = SCRATCH_FRAMES;
		else if (frame.object != callee.object || frame.function == callee.function)
			scratch_frames = 0;
		else if (scratch_frames)
			scratch_frames--;

		/* Assembly, as in string functions, jumps from one function into another. */
		pairs_begin_group(pairs, frame.profile, context->interrupted);
		add_registers(context, own_registers(&frame) | 1u << context_abi.sp |
					       (scratch_frames ? context_abi.scratch : 0));
		add_slots(&frame, live);
		pairs_end_group(pairs);
		if (result == UNWIND_OUTERMOST)
			return context;
	}
}

/* A stack that no thread is on. Only swapcontext tells where its frames are. */
static void add_left_stack(const struct context *context, struct range stack)
{
	const struct context *left = switch_next(stack, NULL);
	bool has_frames = left;

	for (; left; left = switch_next(stack, left))
		add_frames((struct context[2]){ *left }, (struct stacks){ &stack, 1 });
	if (!has_frames || pairs->is_incomplete)
		add_frameless(context, stack);
}

bool derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor)
{
	struct context contexts[2] = { *context };

	if (visitor->spares_callers && !context->interrupted)
		return false;
	pairs_begin(pairs, visitor);

	const struct context *last = add_frames(contexts, (struct stacks){ stacks, stack_count });

	/* The thread has switched away from these. */
	for (size_t i = 1; i < stack_count; i++)
		if (!range_contains(stacks[i], last->sp))
			add_left_stack(last, stacks[i]);
	return pairs_end(pairs);
}

bool derived_scan_frameless(struct range stack, struct root_visitor *visitor)
{
	pairs_begin(pairs, visitor);
	add_left_stack(&(struct context){ 0 }, stack);
	return pairs_end(pairs);
}
