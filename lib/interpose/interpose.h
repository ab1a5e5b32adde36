/* SPDX-License-Identifier: MIT */
/* For the interposers of calls that wait. */
#pragma once
#include "os/libc.h"
#include "thread/waits.h"

#include <sys/epoll.h>

/* Transfers. A count is cut to the width that the call declares. */
#define NO_TRANSFER ((struct transfer){ TRANSFER_NONE, false, 0, 0 })
#define INCOMING(form, address, count) \
	((struct transfer){ TRANSFER_##form, true, (uintptr_t)(address), (count) })
#define OUTGOING(form, address, count) \
	((struct transfer){ TRANSFER_##form, false, (uintptr_t)(address), (count) })
#define EPOLL_EVENTS(events, count) \
	INCOMING(RECORD, events, (int)(count) * sizeof(struct epoll_event))

/* Calls the C library's `name`, parked. The arguments are longs. */
#define WAIT_IN_LIBC(name, transfer, ...) \
	wait_in_libc(                     \
		&(struct wait){ os_libc_symbol(&libc_##name, #name), { __VA_ARGS__ }, transfer })

/* `set` without the signals that no thread may block, in a copy that lasts as long as the block. */
#define SPARING(set) without_our_signals(set, &(sigset_t){ { 0 } })

const sigset_t *without_our_signals(const sigset_t *set, sigset_t *copy);

/* The system call rt_sigaction, as syscall() makes it. */
long change_action_by_number(int number, const void *action, void *former, size_t mask_size);
