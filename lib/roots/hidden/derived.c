// SPDX-License-Identifier: MIT
/* Sorts a thread's values into one group a frame. See docs/internals/hidden-pointers.md. */
#include "roots/hidden/derived.h"

#include "heap/heap.h"
#include "os/os.h"
#include "roots/hidden/derived_pairs.h"
#include "roots/hidden/lookahead.h"
#include "roots/hidden/narrow_pieces.h"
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
/* That of the walk in progress. */
static bool infers_pairs;

int derived_init(void)
{
	const int preserved = __builtin_popcount(context_abi.preserved);

	ASSERT(preserved <= MAX_PRESERVED_REGISTERS);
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
static force_inline void add_registers(const struct context *context, uint32_t set)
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

static force_inline void add_slots(const struct frame *frame, struct range live)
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

static force_inline void end_pieces(struct range memory, bool may_cut_narrow)
{
	if (heap.is_narrow)
		narrow_pieces_scan_group(pieces, memory, may_cut_narrow);
	pieces_end_group(pieces, memory);
}

static force_inline void add_frame(const struct context *context, const struct frame *frame,
				   struct range live, bool has_scratch)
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
	end_pieces(profile->knows_slots && !profile->lacks_vector_slots ? none : all,
		   profile->has_odd_offsets || profile->is_partial || context->interrupted);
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
	end_pieces(piece_memory, true);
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

/* Adds the next frame, of any kind, unless it is only to be passed. */
static void take_step(struct frame_walk *walk, bool adds)
{
	struct context *context = &walk->context;
	struct frame frame;
	enum unwind_result result = unwind_describe(context, walk->stacks, &frame);
	struct range live = live_stack(context, walk->stacks);

	infers_pairs = walk->infers_pairs |= context->interrupted;
	if (context->interrupted && adds)
		lookahead_scan(context, walk->stacks, pieces);
	/* Only a signal's frame can lead downwards, and so into a circle. */
	walk->signal_frames += context->interrupted;
	if (result == UNWIND_LOST || walk->signal_frames > MAX_SIGNAL_FRAMES) {
		/*
		 * With no code to read, the usual scales and offsets are a guess: good for keeping
		 * objects alive, not for moving others. But below a fiber's first function there is
		 * no code to read.
		 */
		pairs->is_incomplete |= walk->stacks.ranges[0].end - context->sp > FIBER_BASE_BYTES;
		if (adds)
			add_unknown(context, live, live);
		walk->has_ended = true;
		return;
	}
	if (frame.profile) {
		/*
		 * gcc keeps values in scratch registers across a call if it has compiled the callee
		 * and seen that they are left alone (-fipa-ra).
		 */
		if (context->interrupted)
			walk->scratch_frames = SCRATCH_FRAMES;
		else if (frame.function->object != walk->callees_object ||
			 frame.function->code.start == walk->callee)
			walk->scratch_frames = 0;
		else if (walk->scratch_frames)
			walk->scratch_frames--;
		walk->callee = frame.function->code.start;
		walk->callees_object = frame.function->object;
		if (adds)
			add_frame(context, &frame, live, walk->scratch_frames);
	}
	walk->has_ended = result == UNWIND_OUTERMOST;
	if (!walk->has_ended)
		unwind_leave(context, &frame);
}

static void add_frames(struct frame_walk *walk)
{
	while (!walk->has_ended)
		take_step(walk, true);
}

/* A stack that no thread is on. Only swapcontext tells where its frames are. */
static void add_left_stack(const struct context *context, struct range stack)
{
	const struct context *left = switch_next(stack, NULL);
	bool has_frames = left;

	for (; left; left = switch_next(stack, left))
		add_frames(
			&(struct frame_walk){ *left, { &stack, 1 }, .infers_pairs = infers_pairs });
	if (!has_frames || pairs->is_incomplete)
		add_frameless(context, stack);
}

static void begin_reports(struct root_visitor *visitor)
{
	pairs_begin(pairs, visitor);
	pieces_begin(pieces, visitor);
}

static void end_reports(struct root_visitor *visitor)
{
	visitor->is_incomplete |= !pairs_end(pairs) || visitor->spares_callers;
}

void derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor)
{
	struct frame_walk walk = { .infers_pairs = true, .has_ended = true };

	if (context)
		walk_begin(&walk, context, (struct stacks){ stacks, stack_count },
			   !visitor->spares_callers);
	infers_pairs = walk.infers_pairs;
	begin_reports(visitor);
	for (size_t i = 0; i < stack_count; i++)
		pieces_scan_unaligned(pieces, stacks[i]);
	add_frames(&walk);
	/* The thread has switched away from these. */
	for (size_t i = context ? 1 : 0; i < stack_count; i++)
		if (!range_contains(stacks[i], walk.context.sp))
			add_left_stack(&walk.context, stacks[i]);
	end_reports(visitor);
}

void derived_scan_unaligned(struct range memory, struct root_visitor *visitor)
{
	pieces_begin(pieces, visitor);
	pieces_scan_unaligned(pieces, memory);
}

void walk_begin(struct frame_walk *walk, const struct context *context, struct stacks stacks,
		bool wants_pairs)
{
	*walk = (struct frame_walk){ *context, stacks, .infers_pairs = wants_pairs };
}

static bool has_frame_below(const struct frame_walk *walk, uintptr_t limit)
{
	return !walk->has_ended && (walk->context.interrupted || walk->scratch_frames ||
				    !walk_has_reached(walk, limit));
}

void walk_scan(struct frame_walk *walk, uintptr_t limit, struct root_visitor *visitor)
{
	if (!has_frame_below(walk, limit))
		return;
	if (visitor)
		begin_reports(visitor);
	while (has_frame_below(walk, limit))
		take_step(walk, visitor);
	if (visitor)
		end_reports(visitor);
}

uintptr_t walk_scan_regular(struct frame_walk *walk, struct range part, uintptr_t limit,
			    struct walk_state *entry, struct root_visitor *visitor)
{
	const uintptr_t stack_end = walk->stacks.ranges[0].end;
	struct context *context = &walk->context;
	uintptr_t read_end = part.start;
	struct frame frame;

	ASSERT(!has_frame_below(walk, part.start) && walk->stacks.count == 1);
	infers_pairs = walk->infers_pairs |= !visitor->spares_callers;
	walk_save(walk, entry);
	begin_reports(visitor);
	while (!walk_has_reached(walk, part.end) &&
	       unwind_describe(context, walk->stacks, &frame) == UNWIND_STEPPED && frame.profile &&
	       !frame.involves_scratch && frame.read.start >= part.start) {
		size_t arguments = max_size(frame.profile->argument_bytes, STACK_ARGUMENT_BYTES);
		uintptr_t end = max_size(frame.read.end, frame.end + arguments);

		if (end > limit)
			break;
		read_end = max_size(read_end, end);
		add_frame(context, &frame, (struct range){ context->sp, stack_end }, false);
		unwind_leave(context, &frame);
	}
	end_reports(visitor);
	return read_end;
}

void walk_save(const struct frame_walk *walk, struct walk_state *state)
{
	uintptr_t *to = state->preserved;

	*state = (struct walk_state){ .has_ended = walk->has_ended };
	if (walk->has_ended)
		return;
	state->pc = walk->context.pc;
	state->sp = walk->context.sp;
	state->infers_pairs = walk->infers_pairs;
	for (uint32_t left = context_abi.preserved; left; left &= left - 1)
		*to++ = walk->context.registers[__builtin_ctz(left)];
}

bool walk_matches(const struct frame_walk *walk, const struct walk_state *state)
{
	struct walk_state own;
	uintptr_t differences = 0;

	walk_save(walk, &own);
	for (size_t i = 0; i < MAX_PRESERVED_REGISTERS; i++)
		differences |= own.preserved[i] ^ state->preserved[i];
	return !differences && own.pc == state->pc && own.sp == state->sp &&
	       own.has_ended == state->has_ended && own.infers_pairs <= state->infers_pairs;
}

void walk_skip_to(struct frame_walk *walk, const struct walk_state *state)
{
	struct context *context = &walk->context;
	const uintptr_t *from = state->preserved;

	if (state->has_ended)
		return;
	context->pc = context->registers[context_abi.pc] = state->pc;
	context->sp = context->registers[context_abi.sp] = state->sp;
	walk->infers_pairs = state->infers_pairs;
	for (uint32_t left = context_abi.preserved; left; left &= left - 1)
		context->registers[__builtin_ctz(left)] = *from++;
}
