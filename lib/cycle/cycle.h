/* SPDX-License-Identifier: MIT */
/*
 * Runs a concurrent cycle, which is a list of steps.
 *
 * A thread of the library does the steps that run beside the program. The pauses are left to the
 * program's next thread that allocates, so one that sleeps in a system call gets no signal on
 * account of a cycle alone. The state changes only in a background slice, or while those are
 * excluded.
 */
#pragma once
#include "base/base.h"

enum progress { STEP_DONE, STEP_UNFINISHED, STEP_NEEDS_HARVEST };

/* One of `work` and `pause` is set. A step without a name ends the list. */
struct step {
	const char *name;
	enum progress (*work)(bool is_first_slice);
	void (*pause)(void); /* runs with the world stopped */
	bool (*is_timely)(void); /* if set, the step waits for this; it is asked without a lock */
	void (*prepare)(void); /* if set, runs before most slices of `work`, with no lock */
};

/* These need background slices excluded. */
void cycle_begin(const char *name, const struct step *steps);
/* The step that is running or next; NULL between cycles. */
const struct step *cycle_step(void);
/* Does the rest of the current step, which must need no harvest, without yielding. */
void cycle_hurry_step(void);
/* For the running step: the one of this name follows it, in place of the next. */
void cycle_continue_at(const char *name);
/* Ends a step whose work a pause has finished. */
void cycle_end_step(void);
/* In world_exclusive: runs the current step, which is a pause. */
void cycle_run_pause(void);
/* Forgets the cycle, what it has marked, and the candidates that it has left. */
void cycle_abandon(void);

void cycle_fork_child(void);

/* The caller is attached and holds no lock. Runs a pause that is due, and starts what follows. */
void cycle_poll(void);
/* The same caller works on the running cycle until it ends or is held. */
void cycle_complete(void);
/* Whether this thread is in that call. */
bool cycle_is_awaited_here(void);

/* For tests: no step of this name begins or goes on. NULL lifts the hold. */
void cycle_hold_at(const char *name);
bool cycle_is_held(void);
