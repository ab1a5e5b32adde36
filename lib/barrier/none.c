// SPDX-License-Identifier: MIT
/* Every tracked page counts as dirty. It needs nothing, and is the smallest back end. */
#include "barrier/backend.h"

static int none_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	(void)rearm;
	barrier_mark(barrier, cards, range);
	return 0;
}

const struct pgc_backend none_backend = {
	.name = "none",
	.capabilities =
		PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_SYSTEM_CALLS | PGC_BARRIER_CONCURRENT,
	.harvest = none_harvest,
};
