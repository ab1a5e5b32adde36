// SPDX-License-Identifier: MIT
#include "distribution.h"

static unsigned int bit_length(uint64_t number)
{
	return number ? 64 - __builtin_clzll(number) : 0;
}

static size_t step_of(uint64_t ns)
{
	unsigned int shift = bit_length(ns >> (STEP_BITS + 1));

	return ((size_t)shift << STEP_BITS) + (ns >> shift);
}

static uint64_t middle_of(size_t step)
{
	unsigned int shift = MAX(step >> STEP_BITS, 1) - 1;

	return ((step - ((size_t)shift << STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

void tally_add(struct tally *tally, uint64_t ns)
{
	tally->count++;
	tally->total += ns;
	tally->longest = MAX(tally->longest, ns);
}

void distribution_add(struct distribution *distribution, uint64_t ns)
{
	if (!distribution->tally.count || ns < distribution->shortest)
		distribution->shortest = ns;
	tally_add(&distribution->tally, ns);
	distribution->steps[step_of(ns)]++;
	distribution->bars[MIN(bit_length(ns / MICROSECOND), BAR_COUNT - 1)]++;
}

uint64_t distribution_percentile(const struct distribution *distribution, unsigned int per_mille)
{
	const struct tally *tally = &distribution->tally;
	uint64_t rank = (tally->count * per_mille + 999) / 1000, passed = 0;
	size_t step = 0;

	if (rank >= tally->count)
		return tally->longest;
	while ((passed += distribution->steps[step]) < rank)
		step++;
	return MIN(MAX(middle_of(step), distribution->shortest), tally->longest);
}
