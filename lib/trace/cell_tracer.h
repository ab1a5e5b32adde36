/* SPDX-License-Identifier: MIT */
/* Follows the words of cells and cards. cell_marker.h decides from where, and when. */
#pragma once
#include "heap/cell_table.h"
#include "trace/binding.h"
#include "trace/reachability.h"

/* What becomes of a cell that only a hidden pointer may hold. */
enum inferred_cells {
	INFERRED_ARE_KEPT,
	INFERRED_WAIT,
	INFERRED_ARE_MEASURED, /* they wait too, and set inferred_bytes */
	INFERRED_ARE_LEFT,
};

/*
 * A trace of the young cells from the queue of young_cards, or else of the white ones from that of
 * cycle_cards. Reaching a cell clears its young or white bits. Returns where to report roots.
 */
struct root_visitor *cell_trace_start(bool only_young, uint64_t deadline,
				      enum inferred_cells inferred);
/*
 * Empties that queue and all stacks, or if it must stop turns the stacks into queued cards. The
 * deadline holds until cell_trace_lift_deadline. Returns false if the trace has had to stop.
 */
bool cell_trace(void);
void cell_trace_lift_deadline(void);
/* The same for the caller's stack alone. */
void cell_trace_stack(void);

/* Since cell_trace_start. */
struct trace_counts cell_trace_counts(void);

/* For weak processing. They concern the trace that has just ended. */

struct reachability cell_reachability(void);
bool cell_is_unreached(uintptr_t address);
/* Reaches a cell. What that points to is reached by cell_trace. */
void cell_keep(uintptr_t address);
/* Reaches all that an unreached cell leads to, which may be that cell too. */
void cell_keep_contents(struct range cell, bool ignores_own_address);
