/* SPDX-License-Identifier: MIT */
/* From roots to the cells that they hold. Only the thread that runs the trace reports roots. */
#pragma once
#include "trace/cell_tracer.h"

/* For a trace that has just started. The visitor pushes on `gray`. */
struct root_visitor *cell_roots_start(struct gray *gray, struct cell_trace_mode mode,
				      size_t page_limit);
/* Reaches the inferred cells that have waited. Returns whether there were any. */
bool cell_roots_keep_waiting(void);
