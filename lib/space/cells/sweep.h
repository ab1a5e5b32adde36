/* SPDX-License-Identifier: MIT */
/*
 * Frees the cells that a trace has not reached, a few pages at a time. Callers hold the heap lock,
 * and no trace is running. Allocation goes on meanwhile, from what has been swept.
 */
#pragma once
#include "heap/cell_table.h"

/* In a pause, or after cell_condemn: the closed cells are dead. */
void cell_begin_young_sweep(void);
/* The same for the white ones. Unless it is `thorough`, nearly full blocks are left unused. */
void cell_begin_white_sweep(bool thorough);

/*
 * Between collections, with no block claimed and no slice running: makes old cells of one block
 * closed, for a sweep that the caller begins before it releases the lock; and takes that back.
 */
void cell_condemn(struct range run);
void cell_pardon(struct range cell);

/* A sweep of so many pages takes a few microseconds. */
enum { SWEEP_STEP_PAGES = 256 };

/* Each goes on for about so many pages, and returns whether it has no dead cell left. */
bool cell_sweep_young(size_t pages);
bool cell_sweep_white(size_t pages);

/* The pages that they have yet to come by. */
size_t cell_sweep_left(void);
/* What the last sweep of white cells has freed, in bytes. */
size_t cell_white_freed(void);
