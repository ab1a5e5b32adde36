// SPDX-License-Identifier: MIT
/* Without a heap, or in a blocking region, these leave the reason in pgc_error() and do nothing. */
#include "api/finalizers.h"
#include "api/init.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"

static void collect(const char *call, enum scope scope, const char *cause)
{
	if (attach_to_heap(call))
		return;
	/* A cycle that is under way has marked objects that may have died since. */
	if (scope == SCOPE_CYCLE)
		cycle_complete();
	collect_now(scope, cause);
	if (scope == SCOPE_CYCLE)
		cycle_complete();
	finalizers_poll();
}

void pgc_collect(void)
{
	collect(__func__, SCOPE_THOROUGH, "pgc_collect()");
}

void pgc_collect_young(void)
{
	collect(__func__, SCOPE_YOUNG, "pgc_collect_young()");
}

void pgc_collect_concurrently(void)
{
	collect(__func__, SCOPE_CYCLE, "pgc_collect_concurrently()");
}
