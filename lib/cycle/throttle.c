/* SPDX-License-Identifier: MIT */
/*
 * Each byte that will become old costs its thread a delay, which grows as the room shrinks. So the
 * program slows down evenly to the collector's pace.
 */
#include "cycle/throttle.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "cycle/forecast.h"
#include "cycle/pacing.h"
#include "cycle/sizing.h"
#include "event/event.h"
#include "os/os.h"
#include "space/young.h"

/* A shorter sleep would be mostly the cost of waking. */
#define SHORTEST_SLEEP_NS (200 * NS_PER_US)

static __thread double owed_ns;

/* A whole cycle has not made room, so the next step is a full collection. */
static bool has_tried_cycle;

/* `per_byte` is the share of a whole marking that each old byte costs. */
static void delay(size_t bytes, bool starts_old, double per_byte)
{
	double old_share = starts_old ? 1 :
					(double)sizing_expected_promotion() /
						(double)(READ_ONCE(young.eden_size) + 1);

	owed_ns += (double)bytes * clamp_double(old_share, 0, 1) * pacing_marking_ns() * per_byte;
	if (owed_ns < SHORTEST_SLEEP_NS)
		return;
	event_slowdown_begin();
	os_sleep(clamp_double(owed_ns, 0, (double)sizing.pause_target));
	event_slowdown_end();
	owed_ns = 0;
}

void throttle_near_capacity(size_t bytes, bool starts_old)
{
	const struct step *step = cycle_step();

	if (!step || !step->work || READ_ONCE(heap.stage) == STAGE_IDLE)
		return;

	double stretch = (double)READ_ONCE(sizing.soft_stretch) + 1;
	double excess = (double)left_of(sizing_old_footprint(), READ_ONCE(sizing.soft_limit));

	/* By the end of the stretch, the delays add up to one marking. */
	delay(bytes, starts_old, 2 * excess / stretch / stretch);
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
