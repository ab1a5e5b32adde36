/* SPDX-License-Identifier: MIT */
/* The parts of a pause in a heap of cells, on the terms of cycle/pauses.h. */
#pragma once
#include "cycle/cycle.h"
#include "cycle/pauses.h"

/* For the space's operations. */
void cell_pause_begin(void);
void cell_pause_end(void);

/* Each leaves no young cell. */
void cell_collect_young(void);
void cell_collect_whole(const struct collection *collection);

/* After a young collection: makes all cells white, and reaches those that roots hold. */
void cell_start_marking(void);
bool cell_step_mark(void);
/* The marker's work, in a pause. Returns whether it was done in that time. */
bool cell_assist_marking(uint64_t patience_ns);
/* Frees the unreachable cells. Returns false, and frees none, if marking takes too long. */
bool cell_finish_marking(uint64_t patience_ns);
