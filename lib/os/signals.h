/* SPDX-License-Identifier: MIT */
/* Signals as the kernel has them: past the interposers, and glibc's own included. */
#pragma once
#include "base/base.h"
#include "os/system_call.h"

#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

/* How glibc cancels a thread, and makes every thread change its credentials. */
#define OS_SIGCANCEL __SIGRTMIN
#define OS_SIGSETXID (__SIGRTMIN + 1)

static inline uint64_t os_signal_bit(int number)
{
	return (uint64_t)1 << (number - 1);
}

/* A blocked fault kills the process, and setuid holds a lock until every thread answers. */
#define OS_URGENT_SIGNALS                                                         \
	(os_signal_bit(SIGSEGV) | os_signal_bit(SIGBUS) | os_signal_bit(SIGSYS) | \
	 os_signal_bit(OS_SIGSETXID))

/* The kernel knows only the first word of a set. */
static inline uint64_t os_signals_of(const sigset_t *set)
{
	return set->__val[0];
}

static inline void os_set_signals(sigset_t *set, uint64_t signals)
{
	set->__val[0] = signals;
}

/*
 * Like tgkill, but marked as a timer's signal. execve discards those, and any other that is pending
 * would kill the new program.
 */
static inline int os_signal_thread(pid_t process, pid_t thread, int number, void *value)
{
	siginfo_t info = { .si_signo = number, .si_code = SI_TIMER, .si_ptr = value };

	return os_system_call(SYS_rt_tgsigqueueinfo, process, thread, number, (long)&info, 0, 0);
}

/* `how` is as for sigprocmask. Returns the former mask. */
static inline uint64_t os_mask_signals(int how, uint64_t mask)
{
	uint64_t former = 0;

	os_system_call(SYS_rt_sigprocmask, how, (long)&mask, (long)&former, sizeof(mask), 0, 0);
	return former;
}

static inline bool os_is_handler(sighandler_t handler)
{
	return handler != SIG_DFL && handler != SIG_IGN && handler != SIG_HOLD &&
	       handler != SIG_ERR;
}

/*
 * For a handler of ours that stands in front of the program's: runs the handler of `action` as the
 * kernel would have. That passes all three arguments whatever the flags, and some handlers rely on
 * it. `spare` may take signals out of the mask, or be NULL.
 */
static inline void os_pass_signal_on(const struct sigaction *action, int number, siginfo_t *info,
				     ucontext_t *interrupted, uint64_t (*spare)(uint64_t mask))
{
	uint64_t mask = os_signals_of(&interrupted->uc_sigmask) | os_signals_of(&action->sa_mask) |
			(action->sa_flags & SA_NODEFER ? 0 : os_signal_bit(number));

	os_mask_signals(SIG_SETMASK, spare ? spare(mask) : mask);
	action->sa_sigaction(number, info, interrupted);
}
