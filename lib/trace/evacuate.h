/* SPDX-License-Identifier: MIT */
/*
 * A young collection's steps, in order. Objects that roots and queued cards reach are copied to the
 * survivor space or promoted. One that is pinned, or for which there is no room, stays where it is.
 */
#pragma once
#include "event/event.h"
#include "trace/claim.h"
#include "trace/reachability.h"

struct evacuation {
	/* The caller sets these five. */
	bool is_mixed; /* some old regions are flagged as collected */
	bool defers_inferred; /* weak references exist, so what hidden pointers hold comes last */
	unsigned int tenuring_threshold;
	size_t eden_bytes, survivor_bytes;

	size_t bytes_by_age[AGE_COUNT]; /* now in the survivor space */
	size_t promoted; /* with what came from old regions */
	size_t promoted_pointer_free;
	size_t copied_from[REGION_OLD + 1]; /* by the kind of region */
	struct trace_counts counts;
	uint64_t began_ns, burden_ns, faults; /* as in struct young_sample */
	bool survivors_overflowed, promotion_failed, was_undone;
	bool is_unmarked; /* all cells of eden were kept */
	size_t kept_weakly; /* as in struct young_sample */

	enum claim_way way;
	size_t claims, runs; /* as in struct claimant */
	bool moving, is_undoable;
	struct region *next_card_region;
};

/* Copying stops after so long, but not before so many bytes. No limit if `ns` is 0. */
struct copying_limit {
	uint64_t ns;
	size_t least_bytes;
};

/* Cards have been harvested. */
void evacuate_pin_roots(struct evacuation *evacuation, root_source *roots);
/* Returns false if it has given up at the limit, which needs undo_open and no old region. */
bool evacuate_reachable(struct evacuation *evacuation, struct copying_limit limit);
/*
 * Then this takes the place of the rest. Every object is where it was, and no card is left to tell
 * of the pointers to young ones: so the pause must leave nothing young.
 */
void evacuate_undo(void);
/* Processes references, in a phase of its own. */
void evacuate_weak(struct evacuation *evacuation, weak_processor *process);
/* Frees the collected regions, and settles those in which objects stayed. */
void evacuate_finish(struct evacuation *evacuation);

/* In a pause: the next evacuation makes old what stays in place and has survived an earlier one. */
void evacuate_tenure_residents(void);
