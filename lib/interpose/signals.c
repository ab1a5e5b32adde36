// SPDX-License-Identifier: MIT
/* The calls that block or wait for signals, so that none of them takes the stop signal. */
#include "interpose/interpose.h"
#include "barrier/segv.h"
#include "os/signals.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

USES_LIBC(pthread_sigmask)

/* A process that merely has libgc.so.1 preloaded keeps the masks that it asks for. */
static bool may_be_stopped(void)
{
	return READ_ONCE(this_mutator.state) != MUTATOR_DETACHED || stop_signal_is_installed();
}

const sigset_t *without_our_signals(const sigset_t *set, sigset_t *copy)
{
	if (!set)
		return NULL;
	*copy = *set;
	if (may_be_stopped())
		os_set_signals(copy, stop_signal_spare(os_signals_of(set)));
	/* Under barrier=mprotect any store may fault, and a blocked fault kills the process. */
	if (segv_is_claimed())
		sigdelset(copy, SIGSEGV);
	return copy;
}

static int change_mask(int how, const sigset_t *set, sigset_t *former)
{
	int error = LIBC(pthread_sigmask)(how, how == SIG_UNBLOCK ? set : SPARING(set), former);

	if (!stop_signal_is_installed() && may_be_stopped())
		WRITE_ONCE(this_mutator.early_mask, os_mask_signals(SIG_BLOCK, 0));
	return error;
}

EXPORT __typeof__(change_mask) pthread_sigmask __attribute__((alias("change_mask")));

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *former)
{
	int error = change_mask(how, set, former);

	if (error)
		errno = error;
	return error ? -1 : 0;
}

#define MASK(set) ((long)SPARING(set))
#define SIGINFO(info) INCOMING(RECORD, info, sizeof(siginfo_t))

INTERPOSE(EXPORT, signalfd, next(a, MASK(b), c, 0, 0, 0, 0))
INTERPOSE(EXPORT, sigsuspend, RESUMED(AGAIN, NO_TRANSFER, MASK(a)))
INTERPOSE(EXPORT, sigwait, PARKED(NO_TRANSFER, MASK(a), b))
INTERPOSE(EXPORT, sigwaitinfo, RESUMED(AGAIN, SIGINFO(b), MASK(a), b))
INTERPOSE(EXPORT, sigtimedwait, RESUMED(RESUME(TIMESPEC, c), SIGINFO(b), MASK(a), b, c))
INTERPOSE(EXPORT, ppoll, RESUMED(RESUME(TIMESPEC, c), NO_TRANSFER, a, b, c, MASK(d)))
INTERPOSE(EXPORT, __ppoll_chk, RESUMED(RESUME(TIMESPEC, c), NO_TRANSFER, a, b, c, MASK(d), e))
INTERPOSE(EXPORT, pselect, RESUMED(RESUME(TIMESPEC, e), NO_TRANSFER, a, b, c, d, e, MASK(f)))
INTERPOSE(EXPORT, epoll_pwait,
	  RESUMED(RESUME(MILLISECONDS, d), EPOLL_EVENTS(b, c), a, b, c, d, MASK(e)))
INTERPOSE(EXPORT, epoll_pwait2,
	  RESUMED(RESUME(TIMESPEC, d), EPOLL_EVENTS(b, c), a, b, c, d, MASK(e)))
