// SPDX-License-Identifier: MIT
/* The calls that block, wait for or handle signals, so that none of them takes the stop signal. */
#undef _FORTIFY_SOURCE /* it defines ppoll inline */
#include "barrier/segv.h"
#include "os/libc.h"
#include "os/signals.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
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
USES_LIBC(sigaction)
USES_LIBC(signal)

static const sigset_t *without_stop_signal(const sigset_t *set, sigset_t *copy)
{
	if (!set)
		return NULL;
	*copy = *set;
	sigdelset(copy, stop_signal());
	/* Under barrier=mprotect any store may fault, and a blocked fault kills the process. */
	if (segv_is_claimed())
		sigdelset(copy, SIGSEGV);
	return copy;
}

#define SPARING(set) without_stop_signal(set, &(sigset_t){ 0 })

static int change_mask(int how, const sigset_t *set, sigset_t *former)
{
	int error = LIBC(pthread_sigmask)(how, how == SIG_UNBLOCK ? set : SPARING(set), former);

	if (!stop_signal_is_installed())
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
	return LIBC(sigsuspend)(SPARING(mask));
}

EXPORT int sigwait(const sigset_t *set, int *number)
{
	return LIBC(sigwait)(SPARING(set), number);
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
	return LIBC(sigwaitinfo)(SPARING(set), info);
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	return LIBC(sigtimedwait)(SPARING(set), info, timeout);
}

EXPORT int signalfd(int file, const sigset_t *set, int flags)
{
	return LIBC(signalfd)(file, SPARING(set), flags);
}

EXPORT int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout,
		 const sigset_t *mask)
{
	return LIBC(ppoll)(files, count, timeout, SPARING(mask));
}

EXPORT int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
		       const sigset_t *mask, size_t files_size)
{
	return LIBC(__ppoll_chk)(files, count, timeout, SPARING(mask), files_size);
}

EXPORT int pselect(int count, fd_set *reads, fd_set *writes, fd_set *exceptions,
		   const struct timespec *timeout, const sigset_t *mask)
{
	return LIBC(pselect)(count, reads, writes, exceptions, timeout, SPARING(mask));
}

EXPORT int epoll_pwait(int file, struct epoll_event *events, int count, int timeout,
		       const sigset_t *mask)
{
	return LIBC(epoll_pwait)(file, events, count, timeout, SPARING(mask));
}

EXPORT int epoll_pwait2(int file, struct epoll_event *events, int count,
			const struct timespec *timeout, const sigset_t *mask)
{
	return LIBC(epoll_pwait2)(file, events, count, timeout, SPARING(mask));
}

/* Refused as glibc refuses its own signals, which programs that reset every handler expect. */
static bool refuses_handler(int number)
{
	if (!stop_signal_is_installed() || number != stop_signal())
		return false;
	errno = EINVAL;
	return true;
}

static int change_action(int number, const struct sigaction *action, struct sigaction *former)
{
	if (number != SIGSEGV || !segv_is_claimed())
		return LIBC(sigaction)(number, action, former);
	segv_exchange(action, former);
	return 0;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *former)
{
	if (!action)
		return change_action(number, NULL, former);
	if (refuses_handler(number))
		return -1;

	struct sigaction sparing = *action;

	sparing.sa_mask = *SPARING(&action->sa_mask);
	return change_action(number, &sparing, former);
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART }, former;

	if (number != SIGSEGV || handler == SIG_ERR || !segv_is_claimed())
		return refuses_handler(number) ? SIG_ERR : LIBC(signal)(number, handler);
	segv_exchange(&action, &former);
	return former.sa_handler;
}
