/* SPDX-License-Identifier: MIT */
/* The parts of `pagegc stat`: reading another process's counters, and printing them. */
#pragma once
#include "cli/process.h"
#include "event/counters.h"

/* Whatever the process wrote, its names are printable ASCII here. */
struct sample {
	pid_t process;
	struct reading reading;
	struct pgc_stats stats;
};

/* Fills in a sample that has its `process`. The status is for one without counters (any more). */
void stat_take_sample(const struct process *process, struct sample *sample, int status_if_none);

enum stat_view { VIEW_GCUTIL, VIEW_GCCAUSE, VIEW_GC, VIEW_JSON, VIEW_PROMETHEUS };

/* Only the views with columns have a timestamp or a header. */
void stat_print(const struct sample *sample, enum stat_view view, bool timestamp, bool header);
