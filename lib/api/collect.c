// SPDX-License-Identifier: MIT
/* Without a heap, or in a blocking region, these leave the reason in pgc_error() and do nothing. */
#include "api/finalizers.h"
#include "api/init.h"
#include "api/queries.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "os/os.h"

#include <unistd.h>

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

int serve_collect(const struct query *query, int output)
{
	struct collect_reply reply = { 0 };
	uint64_t began_ns = os_now_ns();
	struct pgc_stats stats;

	(void)query;
	pgc_get_stats(&stats);
	reply.used_before = stats.heap_used;
	/* The cause is HotSpot's for jcmd. */
	if (!collect_now(SCOPE_THOROUGH, "Diagnostic Command"))
		return fail(EPERM, "the program has disabled collections");
	reply.ns = os_now_ns() - began_ns;
	pgc_get_stats(&stats);
	reply.used_after = stats.heap_used;
	finalizers_poll();
	return write(output, &reply, sizeof(reply)) < 0 ? fail(errno, "cannot reply: %m") : 0;
}
