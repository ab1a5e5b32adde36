/* SPDX-License-Identifier: MIT */
/* The parts of `pagegc compare`. A failure of the command's own ends it with a message. */
#pragma once
#include "cli/text.h"
#include "event/totals.h"

#include <stdio.h>

/* One run of the user's command. */
struct run {
	int status; /* as from wait */
	uint64_t elapsed_ns, cpu_ns;
	size_t differing_line; /* of its output, against the reference's; 0 if there is none */
	struct totals totals;
	char last_words[256]; /* the last line of its standard error */
};

/* A barrier under a collector. */
struct contender {
	const char *barrier; /* as the user knows it */
	const char *setting; /* as the option takes it */
	const char *collector; /* NULL: the program's own */
	const char *left_out; /* why it has no figures, or NULL */
	const char *remark; /* or NULL */
	bool disagrees; /* with the reference, in output or exit status */
	struct run audited, *timed;
	double ns_per_fault; /* NAN if it could not be measured */
};

struct comparison {
	char **command;
	int runs;
	size_t count;
	struct contender *contenders;
	bool ignores_output, is_for_libgc;
};

#define for_each_contender(each, comparison)                            \
	for (const struct contender *(each) = (comparison)->contenders; \
	     (each) < (comparison)->contenders + (comparison)->count; (each)++)

/* compare_run.c */

/* Keeps the standard input for every run, and passes interruptions on. */
void runs_prepare(void);
/* With `settings` after the user's own options. */
struct run run_once(const struct comparison *comparison, const char *settings);
/* Later outputs are compared with that of the last run. */
void runs_keep_reference(void);
/* What a first write to a watched page costs under that barrier, or NAN. */
double measure_fault_ns(const char *barrier);

/* compare_figures.c */

enum figure {
	TIME_NS,
	CPU_NS,
	PAUSE_COUNT,
	PAUSE_NS,
	PAUSE_MAX_NS,
	FAULT_COUNT,
	FAULT_NS,
	HARVEST_NS,
	SCAN_NS,
	CARD_SIZE,
	CARDS_REPORTED,
	/* The audit changes how often a run collects, so these compare only with each other. */
	AUDIT_REPORTED,
	AUDIT_WRITTEN,
	AUDIT_UNKNOWN,
	FIGURE_COUNT,
	FIRST_AUDITED = AUDIT_REPORTED
};

struct spread {
	double least, median, most;
};

double run_figure(const struct contender *contender, const struct run *run, enum figure figure);
/* Over the timed runs; or, from FIRST_AUDITED on, of the audited one. */
struct spread figure_spread(const struct comparison *comparison, const struct contender *contender,
			    enum figure figure);

/* Both have been through clean_text. */
const char *contender_name(const struct contender *contender);
const char *command_text(const struct comparison *comparison);

/* compare_print.c and compare_chart.c */

void compare_print_table(FILE *to, const struct comparison *comparison);
void compare_print_json(FILE *to, const struct comparison *comparison);
void compare_print_chart(FILE *to, const struct comparison *comparison);
