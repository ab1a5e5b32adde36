/* SPDX-License-Identifier: MIT */
/*
 * The doorbell of event/query.h: a signal from outside has the process start a thread.
 *
 * pthread_create is not async-signal-safe, so a ring is answered only where the interrupted thread
 * cannot be inside malloc or the loader. Any other is left for the next ring, or for doorbell_poll.
 */
#pragma once
#include "base/base.h"

#include <signal.h>

/* `answer` may start threads, and never runs twice at once. It may get a token several times. */
void doorbell_install(void (*answer)(uint64_t token));
/* After the stop signal has changed. Async-signal-safe. */
void doorbell_move(void);

/* For the handler of the stop signal. Returns whether this one was a ring. */
bool doorbell_hear(int number, siginfo_t *info, void *ucontext);
/* For a thread that holds no lock of the heap, and may call malloc. */
void doorbell_poll(void);

struct running_handler {
	int number; /* of its signal, or 0 for none */
	uintptr_t frame; /* the kernel's, which lies above its own */
};

/*
 * Around a handler of the program's, which may have interrupted anything. What runs between the
 * kernel and these calls is a handler_edge, and calls nothing else while a ring can come.
 */
#define handler_edge __attribute__((section("pagegc_handler_edges")))
struct running_handler doorbell_enter_handler(int number, const void *ucontext);
void doorbell_leave_handler(struct running_handler what_enter_returned);

void doorbell_fork_child(void);
