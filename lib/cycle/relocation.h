/* SPDX-License-Identifier: MIT */
/* The steps of a cycle that relocates, and their pace. */
#pragma once
#include "cycle/cycle.h"

/* When the heap is open. Returns 0, or -1 through fail(). */
int relocation_open(void);

/* In a pause, while the old regions are unswept. */
void relocation_select(void);
bool step_remember(void);

/* These two take turns, until STEP_SWEEP_REMAINDER follows. */
bool relocation_is_timely(void);
void relocation_prepare(void);
bool step_relocate(void);
bool relocate_start_is_timely(void);
void step_relocate_start(void);

/* With background slices excluded: whether the cycle has only relocation left to do. */
bool relocation_is_running(void);
/* Ends it at its next step. */
void relocation_cut_short(void);
/* Before a collection: hands a few regions to the sweep, if promotion needs their room. */
void relocation_make_room(void);
