/* SPDX-License-Identifier: MIT */
/*
 * The contract of <pagegc/barrier.h>, as cases: for `pagegc check-barrier`, and for the tests of
 * the built-in barriers. Each needs a process of its own, with an empty file as its stderr. It
 * returns if it passes, and exits with CONTRACT_SKIPPED and a reason if it does not apply.
 */
#pragma once
#include "cli/bed.h"

enum { CONTRACT_SKIPPED = 77 };

extern struct contract {
	const char *barrier; /* as pgc_barrier_open takes it */
	bool is_quick;
} contract;

extern const struct barrier_case contract_cases[];
extern const size_t contract_case_count;

/* A plain store if the barrier claims to see those, and else one of the library's. */
void contract_store(const pgc_barrier *barrier, uintptr_t *word, uintptr_t value);

/* One more case: threads change old objects under this collector, with verify=1. */
void contract_run_collector(const char *collector);
