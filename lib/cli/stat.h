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

/*
 * Both return -1 through fail(). The first returns a descriptor that stays with the process even if
 * its id is used again. For the second, errno ENOENT means that there are no counters (any more).
 */
int stat_open_process(pid_t process);
int stat_take_sample(int process_directory, pid_t process, struct sample *sample);

enum stat_view { VIEW_GCUTIL, VIEW_GCCAUSE, VIEW_GC, VIEW_JSON, VIEW_PROMETHEUS };

struct stat_layout {
	enum stat_view view;
	bool timestamp;
};

void stat_print_header(struct stat_layout layout, const struct sample *sample);
void stat_print_sample(struct stat_layout layout, const struct sample *sample);
