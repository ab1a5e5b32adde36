// SPDX-License-Identifier: MIT
#include "policy/overhead.h"

#define PERIOD_WORK_NS (200 * NS_PER_MS)
/* Stale words make the live data waver by a few objects. */
#define WAVER (4 * KIB)

enum { TIGHT_PERCENT = 90, THRASHING_PERCENT = 75, STRIKES = 5, STEPS_PER_ROOM = 128 };

bool overhead_is_tight(size_t used, size_t limit)
{
	return used >= limit / 100 * TIGHT_PERCENT;
}

static void end_period(struct overhead *overhead)
{
	overhead->began_ns = overhead->paused_ns = overhead->work_ns = 0;
}

/*
 * A process that lacks a CPU is slow inside pauses and outside alike, so their share of the time
 * stays true. But only the work that they did brings the end of a period closer.
 */
void overhead_add(struct overhead *overhead, uint64_t began_ns, uint64_t ended_ns, uint64_t cpu_ns)
{
	uint64_t length = ended_ns - began_ns;

	if (overhead_is_suspected(overhead))
		return;
	/* A period begins as a collection ends, so it has the program's turn before each. */
	if (!overhead->began_ns) {
		overhead->began_ns = ended_ns;
		return;
	}
	overhead->paused_ns += length;
	overhead->work_ns += min_size(cpu_ns, length);
	if (overhead_is_suspected(overhead) &&
	    overhead->paused_ns < (ended_ns - overhead->began_ns) / 100 * THRASHING_PERCENT) {
		overhead->strikes -= overhead->strikes > 0;
		end_period(overhead);
	}
}

bool overhead_is_suspected(const struct overhead *overhead)
{
	return overhead->work_ns >= PERIOD_WORK_NS;
}

/* Data that only wavers soon shrinks once, or stays below its record. */
bool overhead_judge(struct overhead *overhead, size_t live, size_t limit)
{
	end_period(overhead);
	if (!overhead_persists(overhead, live))
		overhead->strikes = 0;
	overhead->last_live = live;
	if (live <= overhead->struck_live + max_size(left_of(limit, live) / STEPS_PER_ROOM, WAVER))
		return false;
	overhead->struck_live = live;
	return ++overhead->strikes >= STRIKES;
}

bool overhead_persists(const struct overhead *overhead, size_t live)
{
	return overhead->strikes && live + WAVER >= overhead->last_live;
}
