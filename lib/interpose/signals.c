// SPDX-License-Identifier: MIT
/* The calls that block or wait for signals, so that none of them takes the stop signal. */
#undef _FORTIFY_SOURCE /* it defines ppoll inline */
#include "interpose/interpose.h"
#include "barrier/segv.h"
#include "os/signals.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

#include <errno.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
		const sigset_t *mask, size_t files_size);

USES_LIBC(pthread_sigmask)
USES_LIBC(sigsuspend)
USES_LIBC(sigwait)
USES_LIBC(sigwaitinfo)
USES_LIBC(sigtimedwait)
USES_LIBC(signalfd)
USES_LIBC(ppoll)
USES_LIBC(__ppoll_chk)
USES_LIBC(pselect)
USES_LIBC(epoll_pwait)
USES_LIBC(epoll_pwait2)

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

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *former)
{
	return change_mask(how, set, former);
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *former)
{
	int error = change_mask(how, set, former);

	if (error)
		errno = error;
	return error ? -1 : 0;
}

EXPORT int sigsuspend(const sigset_t *mask)
{
	return WAIT_IN_LIBC(sigsuspend, NO_TRANSFER, (long)SPARING(mask));
}

EXPORT int sigwait(const sigset_t *set, int *number)
{
	return WAIT_IN_LIBC(sigwait, NO_TRANSFER, (long)SPARING(set), (long)number);
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
	return WAIT_IN_LIBC(sigwaitinfo, INCOMING(RECORD, info, sizeof(*info)), (long)SPARING(set),
			    (long)info);
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	return WAIT_IN_LIBC(sigtimedwait, INCOMING(RECORD, info, sizeof(*info)), (long)SPARING(set),
			    (long)info, (long)timeout);
}

EXPORT int signalfd(int file, const sigset_t *set, int flags)
{
	return LIBC(signalfd)(file, SPARING(set), flags);
}

EXPORT int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout,
		 const sigset_t *mask)
{
	return WAIT_IN_LIBC(ppoll, NO_TRANSFER, (long)files, count, (long)timeout,
			    (long)SPARING(mask));
}

EXPORT int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
		       const sigset_t *mask, size_t files_size)
{
	return WAIT_IN_LIBC(__ppoll_chk, NO_TRANSFER, (long)files, count, (long)timeout,
			    (long)SPARING(mask), files_size);
}

EXPORT int pselect(int count, fd_set *reads, fd_set *writes, fd_set *exceptions,
		   const struct timespec *timeout, const sigset_t *mask)
{
	return WAIT_IN_LIBC(pselect, NO_TRANSFER, count, (long)reads, (long)writes,
			    (long)exceptions, (long)timeout, (long)SPARING(mask));
}

EXPORT int epoll_pwait(int file, struct epoll_event *events, int count, int timeout,
		       const sigset_t *mask)
{
	return WAIT_IN_LIBC(epoll_pwait, EPOLL_EVENTS(events, count), file, (long)events, count,
			    timeout, (long)SPARING(mask));
}

EXPORT int epoll_pwait2(int file, struct epoll_event *events, int count,
			const struct timespec *timeout, const sigset_t *mask)
{
	return WAIT_IN_LIBC(epoll_pwait2, EPOLL_EVENTS(events, count), file, (long)events, count,
			    (long)timeout, (long)SPARING(mask));
}
