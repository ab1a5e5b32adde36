/* SPDX-License-Identifier: MIT */
/* What the interposers share. */
#pragma once
#include "os/libc.h"
#include "thread/waits.h"

#include <signal.h>
#include <sys/epoll.h>

/*
 * Defines the C library's `name` anew, for a function that takes only integers and pointers. In
 * `result`, the arguments are the longs a to g, and `next` is the function that it replaces.
 */
#define INTERPOSE(binding, name, result)                                               \
	USES_LIBC(name)                                                                \
	binding wait_function interposed_##name __asm__(#name);                        \
	long interposed_##name(long a, long b, long c, long d, long e, long f, long g) \
	{                                                                              \
		wait_function *next = os_libc_symbol(&libc_##name, #name);             \
                                                                                       \
		(void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g;         \
		return result;                                                         \
	}

/* A tail call with seven arguments would overwrite g, whose place may be the caller's data. */
static force_inline long forward(void *next, long a, long b, long c, long d)
{
	return ((long (*)(long, long, long, long))next)(a, b, c, d);
}

/* Transfers. A count is cut to the width that the call declares. */
#define NO_TRANSFER ((struct transfer){ TRANSFER_NONE, false, 0, 0 })
#define INCOMING(form, address, count) \
	((struct transfer){ TRANSFER_##form, true, (uintptr_t)(address), (count) })
#define OUTGOING(form, address, count) \
	((struct transfer){ TRANSFER_##form, false, (uintptr_t)(address), (count) })
#define EPOLL_EVENTS(events, count) \
	INCOMING(RECORD, events, (int)(count) * sizeof(struct epoll_event))

/* Resumptions. `argument` is one of the letters a to g. */
#define RESUME(form, argument) ((struct resumption){ RESUME_##form, #argument[0] - 'a' })
#define NEVER RESUME(NEVER, a)
#define AGAIN RESUME(AGAIN, a)

/* Results for INTERPOSE: they call `next` with these arguments, parked. */
#define RESUMED(resumption, transfer, ...) \
	wait_in_libc(&(struct wait){ next, { __VA_ARGS__ }, transfer, resumption })
#define PARKED(transfer, ...) wait_in_libc(&(struct wait){ next, { __VA_ARGS__ }, transfer, NEVER })

/* `set` without the signals that no thread may block, in a copy that lasts as long as the block. */
#define SPARING(set) without_our_signals((const sigset_t *)(set), &(sigset_t){ { 0 } })

const sigset_t *without_our_signals(const sigset_t *set, sigset_t *copy);

/* Makes way for a userfaultfd of the program's. */
void before_ioctl(unsigned int command, uintptr_t argument);

/* The system call rt_sigaction, as syscall() makes it. */
long change_action_by_number(int number, const void *action, void *former, size_t mask_size);

/*
 * For the handler of SIGPWR. Returns true if the signal will come again shortly. When it does,
 * *info is made what it first was.
 */
bool signal_is_postponed(siginfo_t *info);
