/* SPDX-License-Identifier: MIT */
/* The parts of `pagegc stat`: reading another process's counters, and printing them. */
#pragma once
#include "event/counters.h"

/* Whatever the process wrote, its names are printable ASCII here. */
struct sample {
	pid_t process;
	struct snapshot snapshot;
	struct pgc_stats stats;
};

/* Returns a descriptor that stays with the process even if its id is used again. */
int stat_open_process(pid_t process);
/* Fills in a sample that has its `process`. The status is for one without counters (any more). */
void stat_take_sample(int process_directory, struct sample *sample, int status_if_none);

enum stat_view { VIEW_GCUTIL, VIEW_GCCAUSE, VIEW_GC, VIEW_JSON, VIEW_PROMETHEUS };

/* Only the views with columns have a timestamp or a header. */
void stat_print(const struct sample *sample, enum stat_view view, bool timestamp, bool header);
