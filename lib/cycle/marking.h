/* SPDX-License-Identifier: MIT */
/*
 * The steps of a cycle that mark and sweep the moving collectors' old generation. A collector takes
 * them in this order, and has two choices: between start_marking and the two steps below it, and
 * between step_remark and all that follows it. The first of each does in one pause what the others
 * spread.
 */
#pragma once
#include "concurrent/marker.h"
#include "concurrent/weak_cycle.h"
#include "cycle/cycle.h"

/* In a pause. Young objects of these kinds are sources; the rest wait for a later step. */
void start_marking(unsigned int young_kinds);

/* Between cycles: whether the next step_whiten takes only the regions of concurrent/recent.h. */
void marking_set_partial(bool only_recent);
bool marking_is_partial(void);
/* The live bytes of old regions may be too low. Sweeps trust them, so the next marking is whole. */
void marking_forget_counts(void);

bool step_whiten(void);
void step_mark_start(void);
bool mark_start_is_timely(void);

bool step_scan_root_regions(void);
/* Then marker_trace. */
bool step_preclean(void);
bool remark_is_timely(void);

/* This and step_mark_end must follow step_preclean, to which they go back if time runs out. */
void step_remark(void); /* it ends like finish_marking */

void step_mark_end(void);
bool mark_end_is_timely(void);
/* Then weak_cycle_revive. */
bool step_clear_references(void);
bool step_remove_dead(void);
/* In a pause: every old region becomes unswept, with its live bytes, and no hole stays listed. */
void finish_marking(void);
bool step_sweep(void);

/*
 * Under the heap lock, with slices excluded, at any point. After the end of marking the program may
 * have seen references cleared, and some dead objects may be gone, so it first deals with the rest.
 */
void abandon_marking(void);
