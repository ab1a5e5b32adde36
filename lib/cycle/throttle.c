// SPDX-License-Identifier: MIT
/*
 * Each byte that will become old costs its thread a delay, which grows as the room shrinks. So the
 * program slows down evenly to the collector's pace.
 */
#include "cycle/throttle.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "policy/pacing.h"
#include "policy/sizing.h"
#include "event/event.h"
#include "os/os.h"
#include "space/young/young.h"

/* A shorter sleep would be mostly the cost of waking. */
#define SHORTEST_SLEEP_NS (200 * NS_PER_US)
#define LONGEST_SLEEP_NS NS_PER_MS

static __thread double owed_ns;

/* A whole cycle has not made room, so the next step is a full collection. */
static bool has_tried_cycle;

/* In pieces, because the cycle's next pause needs this thread to run it. */
static void sleep_off(void)
{
	double most = clamp_double(pacing_marking_ns(), 0, (double)sizing.pause_target);
	uint64_t now = os_now_ns(), end = now + (uint64_t)clamp_double(owed_ns, 0, most);

	event_slowdown_begin();
	do
		os_sleep(min_size(end - now, LONGEST_SLEEP_NS));
	while ((now = os_now_ns()) < end && cycle_is_working());
	event_slowdown_end();
	owed_ns = 0;
}

/* `per_byte` is the share of a whole marking that each old byte costs. */
static void delay(size_t bytes, bool starts_old, double per_byte)
{
	double old_share = starts_old ? 1 :
					(double)sizing_expected_promotion() /
						(double)(READ_ONCE(young.eden_size) + 1);

	owed_ns += (double)bytes * clamp_double(old_share, 0, 1) * pacing_marking_ns() * per_byte;
	if (owed_ns >= SHORTEST_SLEEP_NS)
		sleep_off();
}

void throttle_near_capacity(size_t bytes, bool starts_old)
{
	if (!cycle_is_working() || READ_ONCE(heap.stage) == STAGE_IDLE)
		return;

	double stretch = (double)max_size(READ_ONCE(sizing.soft_stretch), MIB);
	double excess = (double)left_of(sizing_old_footprint(), READ_ONCE(sizing.soft_limit));

	/* By the end of the stretch, the delays add up to one marking. */
	delay(bytes, starts_old, 2 * clamp_double(excess / stretch, 0, 2) / stretch);
}

static void stall(size_t bytes)
{
	if (!cycle_step() && READ_ONCE(has_tried_cycle))
		return;
	event_slowdown_begin();
	cycle_complete();
	if (sizing_headroom() <= bytes && !READ_ONCE(has_tried_cycle)) {
		collect_now(SCOPE_CYCLE, "Allocation Stall");
		cycle_complete();
		/* Only now, or another thread would go on to a full collection meanwhile. */
		WRITE_ONCE(has_tried_cycle, sizing_headroom() <= bytes);
	}
	event_slowdown_end();
}

void throttle_near_limit(size_t bytes, bool starts_old)
{
	size_t stretch = sizing_last_stretch(), room = sizing_headroom();

	if (room > bytes + stretch && READ_ONCE(has_tried_cycle))
		WRITE_ONCE(has_tried_cycle, false);
	if (room <= (starts_old ? bytes : 0)) {
		stall(starts_old ? bytes : 0);
		return;
	}
	/* With half of the stretch left, a thread takes as long for all of it as marking does. */
	if (room < stretch && cycle_step())
		delay(bytes, starts_old, 1 / (double)room - 1 / (double)stretch);
}
