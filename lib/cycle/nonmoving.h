/* SPDX-License-Identifier: MIT */
/* For cells: the marking and sweeping of the whole heap. cell_young.h has young collections. */
#pragma once
#include "cycle/cycle.h"
#include "cycle/pauses.h"

extern const struct algorithm nonmoving_algorithm;

/*
 * In a pause. It may whiten for so long, if no young collection is running. Returns the step at
 * which the cycle goes on.
 */
enum step cell_cycle_begin(uint64_t ns);

/* The steps of a cycle. */
bool cell_cycle_whiten(void);
void cell_cycle_mark_start(void);
bool cell_cycle_mark(void);
bool cell_cycle_preclean(void);
/* Unless it `must_end`, it gives up if marking takes long. Returns the step that follows. */
enum step cell_cycle_remark(bool must_end, uint64_t sweeping_ns);
bool cell_cycle_sweep(void);
/* A part of those that mark: empties the queue of cards, or returns false to yield. */
bool cell_cycle_trace(void);

/*
 * Both call `step` with a number of pages until it returns true, and then do so too. The first is
 * for a pause, and gives up after so long. The second is for a slice, and gives up to yield. It
 * holds the heap lock for each step, and for `end` after the last.
 */
bool cell_work_for(bool (*step)(size_t pages), uint64_t ns);
bool cell_sweep_in_slice(bool (*step)(size_t pages), void (*end)(void));
