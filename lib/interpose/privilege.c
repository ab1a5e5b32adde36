// SPDX-License-Identifier: MIT
/*
 * The calls after which the process cannot open its own files in /proc, or the module. A daemon has
 * often closed every descriptor just before, so this is the barrier's last chance to replace its
 * own.
 */
#include "interpose/interpose.h"
#include "barrier/barrier.h"
#include "thread/world.h"

enum { LOCK_TRIES = 1000 };

/* The wait is bounded, since a signal handler may have interrupted the lock's holder. */
static void open_barrier_files(void)
{
	pgc_barrier *barrier = pgc_heap_barrier();

	if (!barrier || !barrier_needs_files(barrier))
		return;
	for (int tries = 0; !heap_try_lock(false); tries++) {
		if (tries == LOCK_TRIES)
			return;
		os_sleep(100 * NS_PER_US);
	}
	barrier_open_files(barrier);
	heap_unlock();
}

static long give_up(wait_function *next, long a, long b, long c)
{
	open_barrier_files();
	return forward(next, a, b, c, 0);
}

INTERPOSE(EXPORT, setuid, give_up(next, a, 0, 0))
INTERPOSE(EXPORT, seteuid, give_up(next, a, 0, 0))
INTERPOSE(EXPORT, setreuid, give_up(next, a, b, 0))
INTERPOSE(EXPORT, setresuid, give_up(next, a, b, c))
INTERPOSE(EXPORT, chroot, give_up(next, a, 0, 0))
