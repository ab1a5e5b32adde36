// SPDX-License-Identifier: MIT
/* The kernel has accepted the arguments by now, so what they point to can be read. */
#include "thread/resume.h"

#include "os/os.h"

#include <sys/socket.h>
#include <time.h>

__thread struct disturbance wait_disturbance;

void wait_note_ring(struct disturbance before, const struct context *interrupted, int error)
{
	long result;

	if (before.kind == WAIT_IS_ON && context_call_result(interrupted, &result) &&
	    (result == -EINTR || result > 0))
		before = (struct disturbance){ result > 0 ? WAIT_MAY_BE_SHORT : WAIT_WAS_CUT,
					       error };
	wait_disturbance = before;
}

static struct timespec time_left(struct timespec limit, uint64_t elapsed_ns)
{
	limit.tv_sec -= (time_t)(elapsed_ns / NS_PER_SECOND);
	limit.tv_nsec -= (long)(elapsed_ns % NS_PER_SECOND);
	if (limit.tv_nsec < 0) {
		limit.tv_sec--;
		limit.tv_nsec += NS_PER_SECOND;
	}
	return limit.tv_sec < 0 ? (struct timespec){ 0 } : limit;
}

static long sleep_exactly(struct timespec *time)
{
	return nanosleep(time, time) == 0 ? 0 : time->tv_sec;
}

/* Whole units are rounded so that the wait never ends early. */
static void shorten_limit(struct wait *wait, uint64_t elapsed_ns, struct timespec *left)
{
	long *limit = &wait->arguments[wait_resumed_argument(wait)];

	if (wait->resumption.form == RESUME_MILLISECONDS) {
		*limit = (long)left_of((int)*limit, elapsed_ns / NS_PER_MS);
	} else if (wait->resumption.form == RESUME_MICROSECONDS) {
		*limit = (long)left_of((unsigned int)*limit, elapsed_ns / NS_PER_US);
	} else if (wait->resumption.form == RESUME_TIMESPEC) {
		*left = time_left(*(const struct timespec *)*limit, elapsed_ns);
		*limit = (long)left;
	} else {
		*left = time_left((struct timespec){ .tv_sec = (unsigned int)*limit }, elapsed_ns);
		*limit = (long)left;
		wait->function = (void *)sleep_exactly;
	}
}

static long repeat(wait_attempt *attempt, const struct wait *first, long result, uint64_t began_ns)
{
	while (READ_ONCE(wait_disturbance.kind) == WAIT_WAS_CUT) {
		struct wait wait = *first;
		struct timespec left;

		if (wait_has_time_limit(first))
			shorten_limit(&wait, os_now_ns() - began_ns, &left);
		errno = wait_disturbance.error;
		result = attempt(&wait);
	}
	return result;
}

/* The first buffer that is left after `done` bytes. Its size is 0 if there is none. */
static struct iovec buffer_after(const struct iovec *vector, size_t count, size_t done)
{
	for (size_t i = 0; i < count; done -= vector[i++].iov_len)
		if (done < vector[i].iov_len)
			return (struct iovec){ (char *)vector[i].iov_base + done,
					       vector[i].iov_len - done };
	return (struct iovec){ 0 };
}

/* Makes the call transfer just that buffer, which it also puts in *rest. */
static void skip_bytes(struct wait *wait, size_t done, struct iovec *rest, struct msghdr *message)
{
	long *is = &wait->arguments[wait_resumed_argument(wait)];

	if (wait->resumption.form == RESUME_COUNT) {
		*rest = (struct iovec){ NULL, left_of(is[0], done) };
		is[0] = (long)rest->iov_len;
	} else if (wait->resumption.form == RESUME_VECTOR) {
		*rest = buffer_after((const struct iovec *)is[0], (unsigned int)is[1], done);
		is[0] = (long)rest;
		is[1] = 1;
	} else if (wait->resumption.form == RESUME_MESSAGE) {
		const struct msghdr *whole = (const struct msghdr *)is[0];

		/* Its control data has gone with the first byte. */
		*rest = buffer_after(whole->msg_iov, whole->msg_iovlen, done);
		*message = (struct msghdr){ .msg_iov = rest, .msg_iovlen = 1 };
		is[0] = (long)message;
	} else {
		*rest = buffer_after(&(struct iovec){ (void *)is[0], is[1] }, 1, done);
		wait->transfer.address = is[0] = (long)rest->iov_base;
		wait->transfer.count = is[1] = (long)rest->iov_len;
	}
}

static bool is_stream_socket(long descriptor)
{
	int type = 0;

	getsockopt((int)descriptor, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	return type == SOCK_STREAM;
}

/* If the count was short for another reason, the next call is too, or fails, and that ends it. */
static long transfer_rest(wait_attempt *attempt, const struct wait *first, long done)
{
	KEEP_ERRNO;

	if (first->resumption.form == RESUME_RECEIPT &&
	    !is_stream_socket(first->arguments[wait_resumed_argument(first) - 1]))
		return done;
	for (;;) {
		struct wait wait = *first;
		struct msghdr message;
		struct iovec rest;

		skip_bytes(&wait, done, &rest, &message);

		long result = rest.iov_len ? repeat(attempt, &wait, attempt(&wait), 0) : 0;
		unsigned int seen = READ_ONCE(wait_disturbance.kind);

		if (result <= 0)
			return done;
		done += result;
		if (seen == WAIT_SAW_HANDLER ||
		    (seen == WAIT_IS_OVER && (size_t)result < rest.iov_len))
			return done;
	}
}

long wait_resume(wait_attempt *attempt, const struct wait *wait, long result, uint64_t began_ns)
{
	if (wait->resumption.form == RESUME_NEVER)
		return result;
	result = repeat(attempt, wait, result, began_ns);
	if (wait->resumption.form >= RESUME_BYTES && result > 0 && wait_was_rung())
		return transfer_rest(attempt, wait, result);
	return result;
}
