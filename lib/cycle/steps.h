/* SPDX-License-Identifier: MIT */
/* The steps of a cycle, and the decisions around one, that concurrent collectors share. */
#pragma once
#include "cycle/collector.h"
#include "cycle/cycle.h"

/* In a pause. Young objects of these kinds are sources; the rest wait for a later step. */
void start_marking(unsigned int young_kinds);

enum progress step_scan_root_regions(bool is_first_slice);
enum progress step_mark(bool is_first_slice);
enum progress step_preclean(bool is_first_slice);
bool remark_is_timely(void);
void step_remark(void);
enum progress step_sweep(bool is_first_slice);

/* Notes how a young collection's promotion went, and passes that on. */
bool note_promotion(bool succeeded);

/* Whether only a full collection can serve this request: the program has outrun the cycles. */
bool needs_full_collection(const struct collection *collection);
