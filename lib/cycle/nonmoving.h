/* SPDX-License-Identifier: MIT */
/* For cells: marking with sticky marks, and sweeping. No collection leaves a young cell. */
#pragma once
#include "cycle/pauses.h"

extern const struct algorithm nonmoving_algorithm;

/* The parts of a cycle. The first and the last run in a pause, after a young collection. */

/* Makes all cells white, and reaches those that roots hold. */
void cell_start_marking(void);
/* The marker's work. Returns false if it must yield, or the deadline has come. */
bool cell_mark_and_preclean(uint64_t deadline);
/* Frees the unreachable cells. Returns false, and frees none, if marking takes too long. */
bool cell_finish_marking(uint64_t deadline);
