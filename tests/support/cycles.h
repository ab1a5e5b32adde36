/* SPDX-License-Identifier: MIT */
/* Holds concurrent cycles at their steps, over an old generation that shows what was lost. */
#pragma once
#include "cycle/cycle.h"

struct link {
	struct link *next;
	uint64_t value, padding[4];
};

/* Runs a cycle, a new one if need be, up to this step; STEP_NONE runs it to its end. */
void run_cycle_to(enum step step);

struct link *new_link(uint64_t value);
/* Two links, both checked by check_pair. */
struct link *new_pair(uint64_t value);
void check_pair(const struct link *pair, uint64_t value);

/* An old array of `count` pairs, each with its index as its value. */
struct link **new_old_pairs(size_t count);

/*
 * Runs the body with the log on stderr, and no cycle unless it asks for one or fills the heap.
 * Returns the end of the log.
 */
const char *run_with_cycles(const char *collector, const char *options, void (*body)(void));
