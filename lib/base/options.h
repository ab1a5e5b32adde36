/* SPDX-License-Identifier: MIT */
/* Every setting, and the one table that parses and describes them. */
#pragma once
#include "base/base.h"

#include <limits.h>
#include <stdio.h>

enum { OPTION_WORD_SIZE = 16 };
/* A heap has at least so many regions within heap-max. */
enum { MIN_REGIONS = 16 };
enum { DEFAULT_SAMPLE_INTERVAL = 512 * KIB, MAX_SAMPLE_INTERVAL = GIB };

/* A size or count of 0 stands for "chosen by the library". Words are in lower case. */
struct options {
	char collector[OPTION_WORD_SIZE];
	size_t heap_min, heap_max, heap_slack;
	size_t moving, narrow;
	size_t workers, concurrent_workers;
	char concurrent_young[OPTION_WORD_SIZE];
	size_t pause_target; /* in nanoseconds */
	char relocation[OPTION_WORD_SIZE];
	size_t relocation_limit;
	size_t marking_trigger;
	size_t cms_compact, cms_fulls_before_compaction;
	size_t young_size, young_ratio, survivor_ratio, tenuring_threshold;
	size_t adaptive;
	size_t large_object, region_size;
	size_t stop_signal;
	size_t metaspace_max, soft_ms_per_mib, finalizer_thread;

	char barrier[PATH_MAX];
	size_t audit, hot_pages, root_cards;

	char log[PATH_MAX];
	char log_detail[OPTION_WORD_SIZE], log_names[OPTION_WORD_SIZE];
	size_t log_file_size, log_files;

	size_t sample;
	char dump_on_oom[PATH_MAX];
	size_t verify, stress;
};

/* The process's settings. Fixed once pgc_init has succeeded. */
extern struct options options;

void options_reset(struct options *into);

/* Applies "key=value,...", or nothing if it is NULL. Returns 0, or -1 through fail(). */
int options_parse(struct options *into, const char *text);

/* Lists the options for a terminal, or as the Markdown table in docs/reference/options.md. */
void options_describe(FILE *to, bool markdown);
