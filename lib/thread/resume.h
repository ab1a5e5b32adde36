/* SPDX-License-Identifier: MIT */
/*
 * Going on with a wait that the doorbell has cut short, so that the program sees no EINTR, no early
 * time-out and no short transfer. The signal of a suspension counts as a ring. That of a pause
 * needs none of this: it never reaches a wait.
 */
#pragma once
#include "os/context.h"
#include "os/system_call.h"
#include "thread/waits.h"

/* What has happened to the calling thread since its last wait began. */
extern __thread struct disturbance {
	enum {
		WAIT_IS_OVER,
		WAIT_IS_ON,
		WAIT_SAW_HANDLER, /* of the program's, which is to cut it short as always */
		WAIT_WAS_CUT, /* a ring made the system call fail with EINTR */
		WAIT_MAY_BE_SHORT, /* a ring came as it returned a count */
	} kind;
	int error; /* errno before that */
} wait_disturbance;

/* For the handler of a ring, with the disturbance and the errno that it found. */
void wait_note_ring(struct disturbance before, const struct context *interrupted, int error);

static inline bool wait_was_rung(void)
{
	return READ_ONCE(wait_disturbance.kind) >= WAIT_WAS_CUT;
}

/* The index in `arguments` of the one that the resumption names. */
static inline size_t wait_resumed_argument(const struct wait *wait)
{
	return wait->resumption.argument + (wait->function == os_system_call);
}

static inline bool wait_has_time_limit(const struct wait *wait)
{
	long limit = wait->arguments[wait_resumed_argument(wait)];

	if (wait->resumption.form == RESUME_MILLISECONDS)
		return (int)limit > 0;
	return wait->resumption.form >= RESUME_SECONDS &&
	       wait->resumption.form <= RESUME_TIMESPEC && limit;
}

typedef long wait_attempt(const struct wait *wait);

/* `result` is what `attempt` has just returned. Returns what it would have without the ring. */
long wait_resume(wait_attempt *attempt, const struct wait *wait, long result, uint64_t began_ns);
