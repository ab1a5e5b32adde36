/* SPDX-License-Identifier: MIT */
/* Signals as the kernel has them: past the interposers, and glibc's own included. */
#pragma once
#include "base/base.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How glibc makes every thread change its credentials. */
#define OS_SIGSETXID (__SIGRTMIN + 1)

static inline uint64_t os_signal_bit(int number)
{
	return (uint64_t)1 << (number - 1);
}

/*
 * Like tgkill, but marked as a timer's signal. execve discards those, and any other that is pending
 * would kill the new program.
 */
static inline int os_signal_thread(pid_t process, pid_t thread, int number)
{
	siginfo_t info = { .si_signo = number, .si_code = SI_TIMER };

	return syscall(SYS_rt_tgsigqueueinfo, process, thread, number, &info);
}

/* `how` is as for sigprocmask. Returns the former mask. */
static inline uint64_t os_mask_signals(int how, uint64_t mask)
{
	uint64_t former = 0;

	syscall(SYS_rt_sigprocmask, how, &mask, &former, sizeof(mask));
	return former;
}
