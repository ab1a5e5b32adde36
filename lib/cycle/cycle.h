/* SPDX-License-Identifier: MIT */
/*
 * Runs a concurrent cycle by its collector's plan.
 *
 * A thread of the library does the steps that run beside the program. The pauses are left to the
 * program's next thread that allocates, so one that sleeps in a system call gets no signal on
 * account of a cycle alone. The state changes only in a background slice, or while those are
 * excluded.
 *
 * A young collection that goes on beside the program has steps in the same plan. They come first:
 * a cycle stands still for as long as one runs.
 */
#pragma once
#include "cycle/collector.h"

/* In the order in which they run. A plan has some of them. */
enum step {
	STEP_NONE,
	STEP_CLEAR_MARKS,
	STEP_MARK_START,
	STEP_SCAN_ROOT_REGIONS,
	STEP_MARK,
	STEP_PRECLEAN,
	STEP_REMARK,
	STEP_MARK_FINALIZABLE,
	STEP_CLEAR_REFERENCES,
	STEP_REMOVE_DEAD,
	STEP_SELECT_REGIONS,
	STEP_SWEEP,
	STEP_REMEMBER,
	STEP_RELOCATE,
	STEP_RELOCATE_START,
	STEP_SWEEP_REMAINDER,
	/* Those of a young collection. */
	STEP_YOUNG_MARK,
	STEP_YOUNG_REMARK,
	STEP_YOUNG_SWEEP,
	STEP_COUNT,
};

/* One of `work` and `pause` is set. */
struct planned_step {
	const char *name; /* for the log */
	bool (*work)(void); /* one slice; returns whether the step is done */
	void (*pause)(void); /* runs with the world stopped */
	/* If set, the step waits for this, asked with no lock; a pause only until the next one. */
	bool (*is_timely)(void);
	bool (*is_brief)(void); /* if set: whether the pause is better off without helpers */
	void (*prepare)(void); /* if set, runs before most slices of `work`, with no lock */
};

struct cycle_plan {
	const char *name;
	struct planned_step steps[STEP_COUNT];
};

/* The step that is running or next; STEP_NONE between cycles. Both are hints without a lock. */
enum step cycle_step(void);
/* Whether that is one that runs beside the program. */
bool cycle_is_working(void);
/* The same for a young collection. */
enum step cycle_young_step(void);

/* These need background slices excluded. */

/* Whether one should begin with this young collection. The pacing learns from each question. */
bool cycle_is_due(const struct collection *collection);
void cycle_begin(void);
/* After a pause that has left a young collection unfinished. */
void cycle_begin_young(void);

/* The current step is the young collection's, if one is running. */

/* Does the rest of the current step without yielding. */
void cycle_hurry_step(void);
/* The same for so long at most, with all workers. The program goes on, but for this thread. */
void cycle_help(uint64_t ns);
/* Ends the current step, whose work is done or not needed. This one follows it. */
void cycle_skip_to(enum step step);
/* In world_exclusive: runs the current step, which is a pause. */
void cycle_run_pause(void);
/* For a full collection: forgets the cycle, a young collection, and all that they have found. */
void cycle_abandon(void);

/* For the running step. */
bool cycle_is_first_slice(void);
/* This one follows it, in place of the next. */
void cycle_continue_at(enum step step);

void cycle_fork_child(void);

/* The caller is attached and holds no lock. Runs a pause that is due, and wakes the threads. */
void cycle_poll(void);
/* The same caller works on the cycle, or else the young collection, until it ends or is held. */
void cycle_complete(void);
/* The same as a stall, for a thread that has outrun it. */
void cycle_catch_up(void);
/* Whether this thread is in one of those two. */
bool cycle_is_awaited_here(void);

/* For tests: this step neither begins nor goes on. STEP_NONE lifts the hold. */
void cycle_hold_at(enum step step);
/* Whether the current step is that one. */
bool cycle_is_held(void);
