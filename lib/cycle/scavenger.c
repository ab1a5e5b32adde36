// SPDX-License-Identifier: MIT
#include "cycle/scavenger.h"
#include "base/options.h"
#include "cycle/collector.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"
#include "thread/service.h"
#include "thread/world.h"

/* A program is idle if it allocates less than this in a second. */
#define IDLE_BYTES MIB
/* Threads that allocate wait for one step at most. */
#define STEP_BYTES (8 * MIB)

static void await_idleness(void)
{
	size_t before;

	do {
		uint64_t end = os_now_ns() + NS_PER_SECOND;

		before = READ_ONCE(cell_space.allocated);
		for (uint64_t now; (now = os_now_ns()) < end;)
			os_sleep(end - now);
	} while (READ_ONCE(cell_space.allocated) - before >= IDLE_BYTES);
}

/* A program that has asked for a least size keeps that. */
static size_t surplus(void)
{
	size_t idle = READ_ONCE(cell_pages.idle);

	return min_size(idle, left_of(READ_ONCE(cell_pages.bytes) + idle, options.heap_min));
}

static void scavenge(struct service *service)
{
	await_idleness();
	for (bool has_released = true; has_released; os_yield(0)) {
		HOLD_HEAP_LOCK;
		size_t before = cell_pages.idle;

		/* A size of 0 would ask for all of it in one step. */
		cell_pages_release(max_size(options.heap_min, 1), STEP_BYTES);
		has_released = cell_pages.idle < before;
		/* Under the lock, so that no collection comes between this and the last step. */
		if (!has_released)
			service_rest(service);
	}
}

void scavenger_start(void)
{
	static struct service scavenger = { "pagegc-idle", .run = scavenge };

	if (collector->scavenges && !service_is_busy(&scavenger) && surplus() >= IDLE_BYTES)
		service_wake(&scavenger);
}
