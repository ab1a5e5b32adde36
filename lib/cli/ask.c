// SPDX-License-Identifier: MIT
#include "cli/ask.h"

#include "inspect/inspect.h"
#include "os/os.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHECK_EVERY_MS = 250, PIPE_SIZE = MIB };

void refuse_reply(const struct process *process)
{
	errx(EXIT_FAILURE, "the reply of process %d is damaged", process->id);
}

/* Copies what the pipe has now. */
static void drain(int pipe, FILE *to)
{
	static char buffer[PIPE_SIZE];

	for (ssize_t size; (size = read(pipe, buffer, sizeof(buffer))) > 0;)
		if (fwrite(buffer, size, 1, to) != 1)
			err(EXIT_FAILURE, "cannot write");
}

/* Reads the next message of the status pipe, and copies all output that was written before it. */
static void await_status(const struct process *process, const int pipes[PIPE_COUNT], FILE *to,
			 void *message, size_t size, uint64_t deadline)
{
	struct pollfd events[] = { { .fd = pipes[PIPE_STATUS], .events = POLLIN },
				   { .fd = pipes[PIPE_OUTPUT], .events = POLLIN } };

	while (!events[0].revents) {
		if (poll(events, ARRAY_SIZE(events), CHECK_EVERY_MS) == 0)
			close(require_running(process));
		drain(pipes[PIPE_OUTPUT], to);
		if (events[1].revents & POLLHUP)
			events[1].fd = -1;
		if (!events[0].revents && os_now_ns() > deadline)
			errx(EXIT_FAILURE,
			     "process %d is busy: a long pause, or the program, holds its heap",
			     process->id);
	}
	if (read(pipes[PIPE_STATUS], message, size) != (ssize_t)size)
		errx(EXIT_FAILURE,
		     "process %d ended, ran another program or closed the pipe before it had answered",
		     process->id);
}

void ask(const struct process *process, const struct query *query, FILE *to)
{
	struct query_status status;
	int pipes[PIPE_COUNT];
	char begun;

	ring(process, pipes);
	/* Only for speed. */
	fcntl(pipes[PIPE_OUTPUT], F_SETPIPE_SZ, PIPE_SIZE);

	/* If the process has just ended, its status tells that. */
	sighandler_t former = signal(SIGPIPE, SIG_IGN);

	(void)!write(pipes[PIPE_QUESTION], query, sizeof(*query));
	signal(SIGPIPE, former);
	await_status(process, pipes, to, &begun, 1, os_now_ns() + QUERY_PATIENCE_NS);
	await_status(process, pipes, to, &status, sizeof(status), OS_FOREVER);
	for (enum query_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		close(pipes[pipe]);
	if (status.has_failed) {
		status.reason[sizeof(status.reason) - 1] = '\0';
		fprintf(stderr, "%s: process %d: ", program_invocation_short_name, process->id);
		print_name(stderr, status.reason);
		putc('\n', stderr);
		exit(EXIT_FAILURE);
	}
	if (fflush(to) != 0)
		err(EXIT_FAILURE, "cannot write");
}
