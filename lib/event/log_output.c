// SPDX-License-Identifier: MIT
#include "event/log_output.h"

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define AT_FILE_POSITION UINT64_MAX

static struct io_uring ring;
static bool has_ring;

void log_output_start(void)
{
	has_ring = io_uring_queue_init(1, &ring, 0) == 0;
	if (!has_ring)
		return;
	/* A ring that is known only to its thread cannot be closed by the program, or inherited. */
	if (io_uring_ring_dontfork(&ring) != 0 || io_uring_register_ring_fd(&ring) != 1) {
		log_output_stop();
		return;
	}
	close(ring.ring_fd);
	ring.ring_fd = -1;
}

void log_output_stop(void)
{
	if (has_ring)
		io_uring_queue_exit(&ring);
	has_ring = false;
}

/*
 * Unlike write(2), io_uring does not lock a file's position. After `2>file` our lines and the
 * program's would overwrite each other.
 */
static bool writes_at_position(int descriptor)
{
	struct stat status;

	return !(fcntl(descriptor, F_GETFL) & O_APPEND) && fstat(descriptor, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

/* Both return the length written, or minus errno. One request at a time keeps lines in order. */
static ssize_t write_by_ring(int descriptor, const char *text, size_t length)
{
	struct io_uring_cqe *completion;
	int result;

	io_uring_prep_write(io_uring_get_sqe(&ring), descriptor, text, length, AT_FILE_POSITION);
	/* A seccomp filter may refuse this call alone, or may have come after the ring. */
	if (io_uring_submit_and_wait(&ring, 1) != 1) {
		log_output_stop();
		return -EINTR;
	}
	while ((result = io_uring_wait_cqe(&ring, &completion)) == -EINTR)
		;
	if (result < 0) {
		log_output_stop();
		return result;
	}
	result = completion->res;
	io_uring_cqe_seen(&ring, completion);
	/* The kernel could not start a thread for a write that has to wait. */
	if (result == -ECANCELED) {
		log_output_stop();
		return -EINTR;
	}
	return result;
}

static ssize_t write_plainly(int descriptor, const char *text, size_t length)
{
	ssize_t result = write(descriptor, text, length);

	return result < 0 ? -errno : result;
}

size_t log_output_write(int descriptor, const char *text, size_t length)
{
	size_t done = 0;

	while (done < length) {
		ssize_t result = has_ring && !writes_at_position(descriptor) ?
					 write_by_ring(descriptor, text + done, length - done) :
					 write_plainly(descriptor, text + done, length - done);

		if (result > 0)
			done += result;
		else if (result == -EAGAIN)
			poll(&(struct pollfd){ descriptor, POLLOUT, 0 }, 1, -1);
		else if (result != -EINTR)
			break;
	}
	return done;
}
