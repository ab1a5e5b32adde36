/* SPDX-License-Identifier: MIT */
/* Any number of lengths in constant room. A zeroed one is empty. */
#pragma once
#include "common.h"

/* Each doubling is split into 2^STEP_BITS steps. The histogram's bars double from 1 µs. */
enum { STEP_BITS = 6, STEP_COUNT = (64 - STEP_BITS + 1) << STEP_BITS, BAR_COUNT = 32 };

struct tally {
	uint64_t count, total, longest;
};

struct distribution {
	struct tally tally;
	uint64_t shortest;
	uint64_t steps[STEP_COUNT];
	uint64_t bars[BAR_COUNT];
};

void tally_add(struct tally *tally, uint64_t ns);
void distribution_add(struct distribution *distribution, uint64_t ns);
/* By nearest rank, to within 0.8%. */
uint64_t distribution_percentile(const struct distribution *distribution, unsigned int per_mille);

static inline uint64_t bar_start(size_t bar)
{
	return bar ? MICROSECOND << (bar - 1) : 0;
}
