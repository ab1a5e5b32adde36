// SPDX-License-Identifier: MIT
/*
 * Each byte that will become old costs its thread a delay, which grows as the room shrinks. So the
 * program slows down evenly to the collector's pace.
 */
#include "cycle/throttle.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "heap/heap.h"
#include "os/os.h"

/* A shorter sleep would be mostly the cost of waking. */
#define SHORTEST_SLEEP_NS (200 * NS_PER_US)
#define LONGEST_SLEEP_NS NS_PER_MS

static __thread double owed_ns;

/* A whole cycle has not made room, so the next step is a full collection. */
static bool has_tried_cycle;

/* In pieces, because the cycle's next pause needs this thread to run it. */
static void sleep_off(void)
{
	double most = policy_longest_delay_ns(&policy, sizing_old_footprint());
	uint64_t now = os_now_ns(), end = now + (uint64_t)clamp_double(owed_ns, 0, most);

	event_stall_begin();
	do
		os_sleep(min_size(end - now, LONGEST_SLEEP_NS));
	while ((now = os_now_ns()) < end && cycle_is_working());
	event_stall_end();
	owed_ns = 0;
}

static size_t headroom(void)
{
	return policy_headroom(&policy, sizing_old_footprint());
}

static void await_room(size_t bytes)
{
	if (!cycle_step() && READ_ONCE(has_tried_cycle))
		return;
	event_stall_begin();
	cycle_complete();
	if (headroom() <= bytes && !READ_ONCE(has_tried_cycle)) {
		collect_now(SCOPE_CYCLE, "Allocation Stall");
		cycle_complete();
		/* Only now, or another thread would go on to a full collection meanwhile. */
		WRITE_ONCE(has_tried_cycle, headroom() <= bytes);
	}
	event_stall_end();
}

void throttle(size_t bytes, bool starts_old)
{
	bool may_await = policy.traits.throttle == THROTTLE_NEAR_LIMIT;

	if (!may_await && (!cycle_is_working() || READ_ONCE(heap.stage) == STAGE_IDLE))
		return;

	size_t footprint = sizing_old_footprint(), room = policy_headroom(&policy, footprint);
	size_t old_bytes = starts_old ? bytes : 0;

	if (READ_ONCE(has_tried_cycle) && room > bytes + policy_last_stretch(&policy))
		WRITE_ONCE(has_tried_cycle, false);
	if (may_await && room <= old_bytes)
		await_room(old_bytes);
	else if (cycle_step())
		owed_ns += policy_delay_ns(&policy, footprint, bytes, starts_old);
	if (owed_ns >= SHORTEST_SLEEP_NS)
		sleep_off();
}
