/* SPDX-License-Identifier: MIT */
/* Pointers that optimised code holds only in pieces, or as a combination of values. */
#pragma once
#include "roots/hidden/unwind.h"
#include "roots/roots.h"

/* Returns 0, or -1 through fail(). */
int derived_init(void);

/*
 * Reports what one stopped thread's values may combine into; plain words are the caller's job.
 * `stacks` is all that may be read of its stacks, the one that holds context->sp first.
 * With no `context`, no thread is on the stack, and pgc_stack_park has not left it.
 * Sets is_incomplete if some frame is unknown, or has too much to try. On the terms of unwind_step.
 */
void derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor);

/* The rest is derived_scan in parts, for one stack. It is on the same terms. */

/* The pointers that lie across two words of `memory`. */
void derived_scan_unaligned(struct range memory, struct root_visitor *visitor);

/* A walk from the innermost frame outwards. A frame's place is its callee's return address. */
struct frame_walk {
	struct context context; /* of the next frame */
	struct stacks stacks;
	uintptr_t callee, callees_object;
	unsigned int scratch_frames, signal_frames;
	bool infers_pairs; /* pieces are always joined */
	bool has_ended;
};

enum { MAX_PRESERVED_REGISTERS = 6 };

/* All that a run of regular frames depends on, apart from the stack's contents and the code. */
struct walk_state {
	uintptr_t pc, sp, preserved[MAX_PRESERVED_REGISTERS];
	bool infers_pairs, has_ended;
};

void walk_begin(struct frame_walk *walk, const struct context *context, struct stacks stacks,
		bool wants_pairs);
/*
 * Scans the frames below `limit`, and any that follow closely on an interrupted one. With no
 * `visitor` it only passes them, which may be done outside a pause.
 */
void walk_scan(struct frame_walk *walk, uintptr_t limit, struct root_visitor *visitor);
/*
 * After walk_scan up to the start of `part`: scans the frames in that, until one is not regular.
 * Regular frames have a caller, wait in a call, use no scratch register, and are read only between
 * the start of `part` and `limit`. `entry` is set to the state before them. Returns the end of what
 * it has read.
 */
uintptr_t walk_scan_regular(struct frame_walk *walk, struct range part, uintptr_t limit,
			    struct walk_state *entry, struct root_visitor *visitor);

static inline bool walk_has_reached(const struct frame_walk *walk, uintptr_t limit)
{
	return walk->has_ended || walk->context.sp - context_abi.entry_frame >= limit;
}

void walk_save(const struct frame_walk *walk, struct walk_state *state);
/* Whether a scan from `state` has reported all that one from here would, given the same stack. */
bool walk_matches(const struct frame_walk *walk, const struct walk_state *state);
/* Passes the regular frames that led to `state`. */
void walk_skip_to(struct frame_walk *walk, const struct walk_state *state);
