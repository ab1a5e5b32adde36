/* SPDX-License-Identifier: MIT */
/* A thread's own side of stopping the world. docs/threads.md argues the protocol. */
#pragma once
#include "thread/mutator.h"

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

/* A signal handler runs between these two, as on a thread that has never parked. */
struct parking {
	const struct context *context;
	const struct transfer *transfer;
	uintptr_t lowest_root;
	bool is_parked, is_blocking;
};

struct parking stop_interrupt_parking(void);
void stop_resume_parking(const struct parking *parking);

/* Changes whenever buffers may have been taken away from their threads. */
uint64_t stop_count(void);

bool stop_in_progress(void);
bool stop_is_led_by_caller(void);
/* Whether some thread has yet to wake from a stop. */
bool stop_has_sleepers(void);

void stop_fork_child(void);
