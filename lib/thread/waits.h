/* SPDX-License-Identifier: MIT */
/*
 * A thread is parked while it waits in the C library, so no stop signal can cut the call short. It
 * checks for a pause on each way out: a return, a signal handler, and cancellation.
 */
#pragma once
#include "base/base.h"

/* The memory of a call that may have pointers in it. The kernel may use it during a pause. */
struct transfer {
	enum {
		TRANSFER_NONE,
		TRANSFER_LOCK, /* none either, but the caller may be in the middle of a malloc */
		TRANSFER_BYTES, /* as many as the call returns, and `count` at most */
		TRANSFER_RECORD, /* `count` bytes */
		TRANSFER_REQUEST, /* the same, and perhaps more that leads to other buffers */
		TRANSFER_VECTOR, /* `count` of struct iovec */
		TRANSFER_MESSAGE, /* a struct msghdr */
		TRANSFER_MESSAGES, /* `count` of struct mmsghdr */
	} form;
	bool is_incoming;
	uintptr_t address;
	size_t count;
};

/* Every wait takes integers and pointers, and C's convention lets a function ignore extra ones. */
typedef long wait_function(long a, long b, long c, long d, long e, long f, long g);

/* How to go on with a call that the doorbell has cut short. See thread/resume.h. */
struct resumption {
	enum {
		RESUME_NEVER, /* it goes on by itself, or must not be repeated */
		RESUME_AGAIN, /* with the same arguments */
		/* The argument is a time limit, from the start of the call. */
		RESUME_SECONDS, /* as for sleep */
		RESUME_MILLISECONDS,
		RESUME_MICROSECONDS,
		RESUME_TIMESPEC,
		/* It says what to transfer, and the call would have waited to transfer it all. */
		RESUME_BYTES, /* a buffer; the next is its size */
		RESUME_RECEIPT, /* the same, but only if the first is a stream socket */
		RESUME_COUNT, /* a size alone */
		RESUME_VECTOR, /* the next is its length */
		RESUME_MESSAGE,
	} form;
	unsigned int argument; /* its index, without the number of a system call */
};

struct wait {
	wait_function *function; /* calls nothing of the program's */
	long arguments[7];
	struct transfer transfer;
	struct resumption resumption;
};

/* More than the frames take by which an interposer parks a thread. */
#define PARKING_FRAMES KIB

/* Returns the function's result, and leaves its errno. Async-signal-safe. */
long wait_parked(const struct wait *wait);

/* The same if `function` is the C library's. Another interposer may run any code: no parking. */
long wait_in_libc(const struct wait *wait);

/* Never parks. Like the others, it lets no store of the transfer get past a harvest. */
long wait_unparked(const struct wait *wait);

/* Set once it is known that the program's handlers have trampolines. No thread parks before. */
extern bool waits_are_enabled;

/* Has stdio park in its reads and writes from now on, if waits are enabled. */
void streams_park_in_waits(void);

struct transfer_walk {
	void (*visit)(struct transfer_walk *walk);
	void *argument;
	size_t bytes_left; /* or SIZE_MAX */
	struct range buffer; /* that is being visited */
	void (*visit_outside)(struct range buffer); /* of the heap; may be NULL */
};

/* Visits the buffers that begin in the heap, with `count` in place of the transfer's own. */
void transfer_walk(struct transfer_walk *walk, const struct transfer *transfer, size_t count);
/* After a call that overlapped a pause or a harvest: marks the pages that the kernel wrote. */
void transfer_redirty(const struct transfer *transfer, long result);
