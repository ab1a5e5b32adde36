/* SPDX-License-Identifier: MIT */
/* Parts of a pause in a heap of cells. They run in world_exclusive, with no background slice. */
#pragma once
#include "cycle/cycle.h"
#include "event/event.h"

void cell_pause_begin(enum pause_kind kind, const char *name, const char *cause);
void cell_pause_end(void);

/* Leaves no young cell. */
void cell_collect_young(void);
void cell_collect_whole(bool thorough);

/* Makes all cells white. Only a pause that finishes the marking may have young ones. */
void cell_start_marking(void);
enum progress cell_step_mark(bool is_first_slice);
/* Frees the unreachable cells. Returns false, and frees none, if marking takes too long. */
bool cell_finish_marking(uint64_t patience_ns, bool thorough);
