// SPDX-License-Identifier: MIT
/*
 * The calls after which the process cannot open its own files in /proc, or the module. A daemon has
 * often closed every descriptor just before, so this is the barrier's last chance to replace its
 * own.
 */
#include "barrier/barrier.h"
#include "os/libc.h"
#include "os/os.h"
#include "thread/world.h"

#include <unistd.h>

USES_LIBC(setuid)
USES_LIBC(seteuid)
USES_LIBC(setreuid)
USES_LIBC(setresuid)
USES_LIBC(chroot)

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

EXPORT int setuid(uid_t user)
{
	open_barrier_files();
	return LIBC(setuid)(user);
}

EXPORT int seteuid(uid_t effective)
{
	open_barrier_files();
	return LIBC(seteuid)(effective);
}

EXPORT int setreuid(uid_t real, uid_t effective)
{
	open_barrier_files();
	return LIBC(setreuid)(real, effective);
}

EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved)
{
	open_barrier_files();
	return LIBC(setresuid)(real, effective, saved);
}

EXPORT int chroot(const char *path)
{
	open_barrier_files();
	return LIBC(chroot)(path);
}
