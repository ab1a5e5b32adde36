// SPDX-License-Identifier: MIT
/*
 * A slot of a frame that waits in a call is stale if
 *
 * - the code right after the call overwrites it, or
 * - the function first names it after the call, which is in no loop, and no pointer leads to it.
 */
#include "roots/stale_slots.h"

#include "roots/hidden/code.h"
#include "roots/hidden/unwind.h"
#include "roots/registry.h"
#include "roots/words.h"

enum { MAX_FRAMES = 24, FRAME_WORDS = 512 };

struct stale_slots stale_slots;

enum use { UNUSED, USED, OVERWRITTEN, ASSIGNED_LATER };

/* Words are numbered down from the caller's sp. */
struct reading {
	uintptr_t call; /* its return address */
	enum { BEFORE_CALL, RIGHT_AFTER_CALL, LATER } place;
	bool is_in_loop;
	size_t reachable_words; /* a pointer into the frame may lead to any word above it */
	uint8_t uses[FRAME_WORDS];
	bool was_used_before[FRAME_WORDS];
};

static void note_use(struct reading *reading, size_t word, bool is_store)
{
	if (reading->place == BEFORE_CALL)
		reading->was_used_before[word] = true;
	else if (reading->uses[word] == UNUSED && !is_store)
		reading->uses[word] = USED;
	else if (reading->uses[word] == UNUSED)
		reading->uses[word] = reading->place == LATER ? ASSIGNED_LATER : OVERWRITTEN;
}

/* `depth` is the distance from the caller's sp down to the access. */
static void note_access(struct reading *reading, const struct code_facts *facts, intptr_t depth)
{
	if (facts->access == ACCESS_NONE || depth <= 0)
		return;

	size_t end = align_up(depth, WORD) / WORD;

	if (facts->access == ACCESS_ADDRESS && reading->place == BEFORE_CALL)
		reading->reachable_words = max_size(reading->reachable_words, end);
	for (size_t i = left_of(depth, facts->size) / WORD; i < min_size(end, FRAME_WORDS); i++)
		note_use(reading, i, facts->access == ACCESS_STORE && depth % WORD == 0);
}

/* Returns whether it was understood. */
static bool read_row(struct reading *reading, const struct unwind_row *row)
{
	struct code_facts facts;

	for (struct range code = row->code; range_size(code);) {
		if (code.start == reading->call)
			reading->place = RIGHT_AFTER_CALL;
		/* A debugger may have set a breakpoint since the profile was made. */
		if (!code_next(&code, row->cfa.base, &facts))
			return false;
		note_access(reading, &facts, row->cfa.offset - facts.offset);
		if (reading->place == BEFORE_CALL || !facts.may_leave)
			continue;
		reading->place = LATER;
		reading->is_in_loop |= facts.target && facts.target < reading->call;
	}
	return true;
}

static bool is_stale(const struct reading *reading, size_t word)
{
	return reading->uses[word] == OVERWRITTEN ||
	       (reading->uses[word] == ASSIGNED_LATER && !reading->was_used_before[word] &&
		!reading->is_in_loop && word >= reading->reachable_words);
}

static void add_frame(const struct context *context, const struct frame *frame)
{
	struct reading reading = { .call = context->pc };
	struct unwind_rows rows;

	/* With such a profile, each row gives the CFA by a register. */
	if (context->interrupted || !frame->profile || !frame->profile->knows_slots ||
	    frame->profile->is_partial)
		return;
	for (unwind_rows_begin(&rows, frame->function); unwind_rows_next(&rows);)
		if (!read_row(&reading, &rows.row))
			return;
	for (size_t word = 0; word < FRAME_WORDS && stale_slots.count < MAX_STALE_SLOTS; word++)
		if (is_stale(&reading, word))
			stale_slots.at[stale_slots.count++] = frame->end - (word + 1) * WORD;
}

void stale_slots_find(void)
{
	struct context context = *this_mutator.context, caller;
	const struct range frames = { context.sp, known_stack_end(context.sp) ?: context.sp };
	struct frame frame;

	stale_slots_forget();
	unwind_refresh();
	for (size_t depth = 0; depth < MAX_FRAMES; depth++, context = caller) {
		if (unwind_step(&context, (struct stacks){ &frames, 1 }, &frame, &caller) !=
		    UNWIND_STEPPED)
			break;
		if (context.sp >= this_mutator.callers_sp)
			add_frame(&context, &frame);
	}
}
