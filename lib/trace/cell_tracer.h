/* SPDX-License-Identifier: MIT */
/* Follows the words of cells and cards. cell_marker.h decides from where, and when. */
#pragma once
#include "heap/cell_table.h"
#include "trace/binding.h"
#include "trace/reachability.h"

/* What becomes of a cell that only a hidden pointer may hold. */
enum inferred_cells {
	INFERRED_ARE_KEPT, /* old ones only when the rest is marked: see inferred.h */
	INFERRED_WAIT, /* until weak references have been cleared */
	INFERRED_ARE_MEASURED, /* they wait too, and set inferred_bytes */
	INFERRED_ARE_LEFT,
};

struct cell_trace_mode {
	bool only_young; /* closed cells from closed_cards; or white ones, from cycle_cards */
	bool skips_young; /* or else young cells on those cards are sources too */
	bool is_first; /* of its collection, so no inferred cell waits */
	bool was_interrupted; /* and may well be again */
	bool has_reached_all; /* so cards leave the queue unread */
	bool counts_repeats; /* see cards_count_repeated */
	enum inferred_cells inferred;
};

/* Reaching a cell clears its closed or white bits. Returns where to report roots. */
struct root_visitor *cell_trace_start(struct cell_trace_mode mode);
/* It must stop after so long from now on, which may be OS_FOREVER; and when a slice must yield. */
void cell_trace_allow(uint64_t ns);
bool cell_trace_must_stop(void);
/*
 * Empties the reader's queue and all stacks, or if it must stop turns the stacks into queued cards.
 * Returns false if the trace has had to stop.
 */
bool cell_trace(void);
/* The same for the caller's stack alone. */
void cell_trace_stack(void);

/* Since cell_trace_start. */
struct trace_counts cell_trace_counts(void);

/* For weak processing. They concern the trace that has just ended. */

struct reachability cell_reachability(void);
bool cell_is_unreached(uintptr_t address);
/* Reaches a cell. What that points to is reached by cell_trace. */
void cell_keep(uintptr_t address);
/* The same for what an unreached cell points to, which may be that cell too. */
void cell_keep_contents(struct range cell, bool ignores_own_address);
