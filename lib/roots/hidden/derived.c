// SPDX-License-Identifier: MIT
/* Sorts a thread's values into one group for each frame. docs/hidden-pointers.md has the rule. */
#include "roots/hidden/derived.h"

#include "os/os.h"
#include "roots/hidden/derived_pairs.h"
#include "roots/hidden/lookahead.h"
#include "roots/hidden/pieces.h"
#include "roots/switches.h"

enum {
	/* Of a function whose code does not tell. */
	STACK_ARGUMENT_BYTES = 8 * sizeof(uintptr_t),
	FIBER_BASE_BYTES = 64,
	SCRATCH_FRAMES = 8,
	MAX_SIGNAL_FRAMES = 4096,
};

static struct pairs *pairs;
static struct pieces *pieces;
/* Of the thread that is being scanned. Pieces are always joined. */
static bool infers_pairs;

int derived_init(void)
{
	pairs = pairs ?: os_map(sizeof(*pairs));
	pieces = pieces ?: os_map(sizeof(*pieces));
	if (!pairs || !pieces)
		return fail(errno, "cannot map room to scan stacks in: %m");
	return unwind_init() ?: lookahead_init();
}

static force_inline void add_value(uintptr_t value)
{
	pieces_add(pieces, value);
	if (infers_pairs)
		pairs_add(pairs, value);
}

/* The stack pointer is never a piece, and down a deep stack its low bytes take any value. */
static void add_registers(const struct context *context, uint32_t set)
{
	if (infers_pairs)
		pairs_add(pairs, context->registers[context_abi.sp]);
	for (; set; set &= set - 1)
		add_value(context->registers[__builtin_ctz(set)]);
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

	for (size_t i = 0; i < profile->slots.count; i++)
		if (stacks_read(only, frame->end + profile->slots.at[i], &word, sizeof(word)))
			add_value(word);
	for (size_t i = 0; i < profile->half_slots.count; i++) {
		if (!stacks_read(only, frame->end + profile->half_slots.at[i], &half, sizeof(half)))
			continue;
		pieces_add(pieces, (uint32_t)half);
		if (infers_pairs)
			pairs_add(pairs, (intptr_t)half);
	}
	for (size_t i = 0; i < profile->vector_slots.count; i++)
		if (stacks_read(only, frame->end + profile->vector_slots.at[i], &word,
				sizeof(word)))
			pieces_add(pieces, word);
}

/*
 * A preserved register that a function has not saved still holds a value of some caller. But one
 * that never returns may use them all and save none.
 */
static uint32_t own_registers(const struct frame *frame)
{
	bool saves_any = frame->saved & ~(1u << context_abi.frame_pointer);

	return saves_any || frame->profile->returns ? frame->saved : context_abi.preserved;
}

static void add_frame(const struct context *context, const struct frame *frame, struct range live,
		      bool has_scratch)
{
	const struct profile *profile = frame->profile;
	const struct range none = { 0 };
	const struct range all = { live.start,
				   min_size(live.end, frame->end + STACK_ARGUMENT_BYTES) };

	add_registers(context, own_registers(frame) | (has_scratch ? context_abi.scratch : 0));
	if (has_scratch)
		pieces_add_vectors(pieces, context);
	if (profile->knows_slots)
		add_slots(frame, live);
	pieces_end_group(pieces, profile->knows_slots && !profile->lacks_vector_slots ? none : all);
	/* Assembly, as in string functions, jumps from one function into another. */
	if (infers_pairs)
		pairs_end_group(pairs, profile, context->interrupted,
				profile->knows_slots ? none : all);
}

/* With no frames to tell apart, any two values may belong together. */
static void add_unknown(const struct context *context, struct range pair_memory,
			struct range piece_memory)
{
	add_registers(context, context_abi.preserved | context_abi.scratch);
	if (context->signal_frame)
		pieces_add_vectors(pieces, context);
	pieces_end_group(pieces, piece_memory);
	if (infers_pairs)
		pairs_end_group(pairs, NULL, true, pair_memory);
}

/* A stack whose live frames may be anywhere. What is too much at once is paired in parts. */
static void add_frameless(const struct context *context, struct range stack)
{
	const size_t part = PAIRS_WINDOWED_SIZE;

	add_unknown(context, stack, stack);
	for (uintptr_t at = stack.start + part / 2; pairs->is_incomplete && at < stack.end;
	     at += part - KIB)
		add_unknown(context, (struct range){ at, min_size(at + part, stack.end) },
			    (struct range){ 0 });
}

/* Returns the last frame that it reached, which is one of the two `contexts`. */
static const struct context *add_frames(struct context contexts[2], struct stacks stacks)
{
	uintptr_t callee = 0, callees_object = 0;
	unsigned int scratch_frames = 0, signal_frames = 0;

	for (size_t depth = 0;; depth++) {
		struct context *context = &contexts[depth % 2], *caller = &contexts[!(depth % 2)];
		struct frame frame;
		enum unwind_result result = unwind_step(context, stacks, &frame, caller);
		struct range live = live_stack(context, stacks);

		if (context->interrupted) {
			infers_pairs = true;
			lookahead_scan(context, stacks, pieces);
		}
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
			add_unknown(context, live, live);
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
		else if (frame.function->object != callees_object ||
			 frame.function->code.start == callee)
			scratch_frames = 0;
		else if (scratch_frames)
			scratch_frames--;
		callee = frame.function->code.start;
		callees_object = frame.function->object;

		add_frame(context, &frame, live, scratch_frames);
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

void derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor)
{
	struct context contexts[2] = { context ? *context : (struct context){ 0 } };
	const struct context *last = contexts;

	infers_pairs = !context || !visitor->spares_callers;
	pairs_begin(pairs, visitor);
	pieces_begin(pieces, visitor);
	for (size_t i = 0; i < stack_count; i++)
		pieces_scan_unaligned(pieces, stacks[i]);
	if (context)
		last = add_frames(contexts, (struct stacks){ stacks, stack_count });
	/* The thread has switched away from these. */
	for (size_t i = context ? 1 : 0; i < stack_count; i++)
		if (!range_contains(stacks[i], last->sp))
			add_left_stack(last, stacks[i]);
	visitor->is_incomplete |= !pairs_end(pairs) || visitor->spares_callers;
}
