/* SPDX-License-Identifier: MIT */
/*
 * A young collection of cells. A pause closes the nursery, and collects it as far as its time
 * allows. The rest goes on beside the program, in the steps that cycle.h has for it.
 */
#pragma once
#include "cycle/cycle.h"

/*
 * In a pause, while no young collection is running. It may mark for so long, and sweep for as long
 * again. Returns the step at which the collection must go on, or STEP_NONE. With
 * `wants_to_tenure` all of the nursery becomes old unmarked, unless it has revived cells.
 */
enum step cell_young_begin(uint64_t ns, bool wants_to_tenure);

/* The steps. The pause returns false if marking has taken too long, unless it `must_end`. */
bool cell_young_mark(void);
bool cell_young_remark(bool must_end);
bool cell_young_sweep(void);
bool cell_young_remark_is_brief(void);

/* While it marks, or the program helps, the nursery has a limit of its own. Any thread may ask. */
bool cell_young_is_due(void);
/* Whether eden's bytes have made it due, or nearly: the binding may count more than those. */
bool cell_young_is_used_up(void);
/* The program has helped for so long: it may allocate a little more, and less each time. */
void cell_young_raise_limit(uint64_t helped_ns);
void cell_young_reset_limit(void);
/* How much longer the cycle should run before the next one, to have its share of the thread. */
uint64_t cell_young_owed_to_cycle(void);

/* For struct algorithm. */
void cell_young_abandon(void);
void cell_young_begin_pause(void);
/* Whether this pause must begin with a young collection, for a running finalizer's sake. */
bool cell_young_must_revive(void);
