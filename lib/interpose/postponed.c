// SPDX-License-Identifier: MIT
/*
 * The system's libgc suspends threads in a handler of SIGPWR. One that it caught with its buffer
 * busy could not be stopped, while the thread that would release it could: so that signal waits.
 */
#include <pagegc.h>

#include "interpose/interpose.h"
#include "os/signals.h"

#define DELAY_NS (20 * NS_PER_US)

static __thread struct {
	pid_t thread; /* while there is a timer; a fork's child has none, and another id */
	int timer;
	siginfo_t info;
} postponed;

/* The kernel's own calls, which unlike glibc's are async-signal-safe. */
static bool start_timer(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPWR };
	const struct itimerspec once = { .it_value.tv_nsec = DELAY_NS };

	event._sigev_un._tid = gettid();
	if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &postponed.timer) != 0)
		return false;
	postponed.thread = gettid();
	syscall(SYS_timer_settime, postponed.timer, 0, &once, NULL);
	return true;
}

reads_any_memory bool signal_is_postponed(siginfo_t *info)
{
	KEEP_ERRNO;
	/* If this is not the timer's, the two are merged, as pending signals are. */
	if (postponed.thread == gettid()) {
		syscall(SYS_timer_delete, postponed.timer);
		*info = postponed.info;
	}
	postponed.thread = 0;
	postponed.info = *info;
	return READ_ONCE(pgc_thread_buffer.busy) && start_timer();
}
