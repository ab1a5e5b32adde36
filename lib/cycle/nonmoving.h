/* SPDX-License-Identifier: MIT */
/* For cells: marking with sticky marks, and sweeping. No collection leaves a young cell. */
#pragma once
#include "cycle/pauses.h"

extern const struct algorithm nonmoving_algorithm;

/* The parts of a cycle. All but the second run in a pause, after a young collection. */

/* Makes all cells white, and reaches those that roots hold. */
void cell_start_marking(void);
bool cell_step_mark(void);
/* The marker's work. Returns whether it was done in that time. */
bool cell_assist_marking(uint64_t patience_ns);
/* Frees the unreachable cells. Returns false, and frees none, if marking takes too long. */
bool cell_finish_marking(uint64_t patience_ns);
