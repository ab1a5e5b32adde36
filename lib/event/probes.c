// SPDX-License-Identifier: MIT
#include "event/probes.h"

#include <sys/syscall.h>
#include <unistd.h>

static bool announced;

uintptr_t probe_text(const char *name)
{
	for (const volatile char *letter = name; letter && *letter; letter++)
		continue;
	return (uintptr_t)name;
}

/* Never inlined or specialised, which would copy the probe. */
#if __has_attribute(noipa)
__attribute__((noipa))
#endif
no_inline void
probe_event(enum pagegc_probe which, const uint64_t arguments[4])
{
	STAP_PROBE5(PAGEGC_PROVIDER, event, which, arguments[0], arguments[1], arguments[2],
		    arguments[3]);
}

/* Threads that race here each announce, and so each wait for the tracer. */
void probes_announce(void)
{
	if (READ_ONCE(announced))
		return;

	KEEP_ERRNO;

	/* A signal can cut the tracer's hold short. */
	while (syscall(SYS_getpid, PAGEGC_ANNOUNCEMENT) < 0 && errno == EINTR)
		continue;
	WRITE_ONCE(announced, true);
}

void probes_fork_child(void)
{
	announced = false;
}
