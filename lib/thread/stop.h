/* SPDX-License-Identifier: MIT */
/* A thread's own side of stopping the world. docs/internals/stopping.md argues the protocol. */
#pragma once
#include "thread/mutator.h"

#include <signal.h>

/* Under the heap lock. Returns 0, or -1 through fail(). */
int stop_init(void);

/* Stops now, if a stop is waiting for this thread. Its buffer is not busy. */
void stop_if_asked(void);

/*
 * From stop_park until stop_unpark returns, `context` stands for the calling thread. `transfer` may
 * be NULL. Both keep errno, and to unpark twice does no harm.
 */
void stop_park(const struct context *context, const struct transfer *transfer);
void stop_unpark(void);

/* Says where the calling thread's roots are, as stop_park does, but does not park it. */
void stop_describe(const struct context *context, const struct transfer *transfer,
		   uintptr_t lowest_root);

/* As the calling thread attaches and detaches, under the heap lock. */
void stop_set_active(bool is_active);
/* In a pause: the thread, which may be idle, is to be among the active ones, and held. */
void stop_make_active(struct mutator *mutator);

/*
 * Under the heap lock, with the program's signals blocked: holds one other thread as a stop would,
 * and lets it go. The first returns whether that took a signal.
 */
bool stop_one(struct mutator *mutator);
void stop_release_one(struct mutator *mutator);
/* Under the heap lock: sends the stop signal to a thread that is parked, and does not ask it. */
void stop_interrupt(const struct mutator *mutator);

typedef void signal_handler(int number, siginfo_t *info, void *ucontext);

/* Runs a handler of the program's, as on a thread that has never parked. */
void stop_run_handler(signal_handler *handler, int number, siginfo_t *info, void *ucontext);

/* Changes whenever buffers may have been taken away from their threads. */
uint64_t stop_count(void);

bool stop_in_progress(void);
/* Whether some thread has yet to wake from a stop. */
bool stop_has_sleepers(void);

void stop_fork_child(void);
