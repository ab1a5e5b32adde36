// SPDX-License-Identifier: MIT
#include "inspect/output.h"

#include "os/os.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <poll.h>

/* The copy takes ever more memory while it waits. */
enum { PATIENCE_MS = 60 * 1000 };

/* Calls go past the interposers, which would park the thread. */
static void control(int fd, int command, long value)
{
	os_system_call(SYS_fcntl, fd, command, value, 0, 0, 0);
}

int output_open(struct output *output, int fd)
{
	/* Both matter only to a pipe. */
	control(fd, F_SETFL, O_NONBLOCK);
	control(fd, F_SETPIPE_SZ, OUTPUT_BUFFER_SIZE);
	*output = (struct output){ .fd = fd, .buffer = os_map(OUTPUT_BUFFER_SIZE) };
	return output->buffer ? 0 : fail(ENOMEM, "no memory for a buffer");
}

static long write_some(int fd, const char *bytes, size_t size)
{
	long written = os_system_call(SYS_write, fd, (long)bytes, (long)size, 0, 0, 0);

	if (written >= 0 || errno != EAGAIN)
		return written;
	if (os_system_call(SYS_poll, (long)&(struct pollfd){ fd, POLLOUT, 0 }, 1, PATIENCE_MS, 0, 0,
			   0))
		return 0;
	errno = ETIMEDOUT;
	return -1;
}

void output_flush(struct output *output)
{
	for (size_t done = 0; done < output->used && !output->error;) {
		long written = write_some(output->fd, output->buffer + done, output->used - done);

		if (written < 0)
			output->error = errno;
		else
			done += written;
	}
	output->used = 0;
}

void output_bytes(struct output *output, const void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size && !output->error; done += part) {
		part = min_size(size - done, OUTPUT_BUFFER_SIZE);
		memcpy(output_take(output, part), (const char *)bytes + done, part);
	}
}

int output_close(struct output *output)
{
	output_flush(output);
	os_unmap(output->buffer, OUTPUT_BUFFER_SIZE);
	return output->error ?
		       fail(output->error, "cannot write: %s", strerrordesc_np(output->error)) :
		       0;
}
