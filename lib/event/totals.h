/* SPDX-License-Identifier: MIT */
/*
 * How `pagegc compare` learns what a run cost. It names a file in TOTALS_VARIABLE, and every
 * process of the run adds to it after each pause. So a script's programs and forked children count
 * too, however they end. Without the variable these calls do nothing. A change of layout needs a
 * new TOTALS_MAGIC.
 */
#pragma once
#include "event/counters.h"

#define TOTALS_VARIABLE "PAGEGC_TOTALS"
#define TOTALS_MAGIC UINT64_C(0x31736c61746f74)

struct totals {
	uint64_t magic;
	uint64_t heaps; /* that have started */
	uint64_t refusals; /* heaps that could not */
	struct tally pauses;
	uint64_t pause_max_ns;
	struct barrier_usage usage;
	/* Of the first heap, and of the first refusal. */
	uint64_t card_size;
	char collector[COUNTERS_NAME_SIZE], barrier[COUNTERS_NAME_SIZE];
	char reason[512];
};

/* The outcomes of pgc_init. The second takes its reason from last_failure(). */
void totals_note_start(const struct heap_description *description, size_t card_size);
void totals_note_refusal(void);

/* Under the heap lock. */
void totals_add_pause(uint64_t ns, const struct barrier_usage *usage);
