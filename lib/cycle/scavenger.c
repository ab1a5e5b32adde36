// SPDX-License-Identifier: MIT
#include "cycle/scavenger.h"
#include "base/options.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"
#include "thread/world.h"

/* A program is idle if it allocates less than this in a second. */
#define IDLE_BYTES MIB
/* Threads that allocate wait for one step at most. */
#define STEP_BYTES (8 * MIB)

static bool has_thread;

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

/* Returns whether there may be more. */
static bool release_some(void)
{
	heap_lock();
	size_t before = cell_pages.idle;

	/* A size of 0 would ask for all of it in one step. */
	cell_pages_release(max_size(options.heap_min, 1), STEP_BYTES);

	bool has_released = cell_pages.idle < before;

	/* Under the lock, so that no collection comes between this and the last step. */
	WRITE_ONCE(has_thread, has_released);
	heap_unlock();
	return has_released;
}

static void *scavenge(void *unused)
{
	pthread_detach(pthread_self());
	pthread_setname_np(pthread_self(), "pagegc-idle");
	await_idleness();
	while (release_some())
		os_yield(0);
	return unused;
}

void scavenger_start(void)
{
	pthread_t thread;

	/* If no thread can be had, a later call tries again. */
	if (!READ_ONCE(has_thread) && surplus() >= IDLE_BYTES &&
	    !__atomic_exchange_n(&has_thread, true, __ATOMIC_RELAXED) &&
	    world_spawn_internal(&thread, scavenge, NULL))
		WRITE_ONCE(has_thread, false);
}

void scavenger_fork_child(void)
{
	has_thread = false;
}
