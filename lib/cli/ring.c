// SPDX-License-Identifier: MIT
/* Finds a process's doorbell, and rings it. */
#include "cli/ask.h"
#include "event/counters.h"
#include "os/os.h"
#include "os/signals.h"

#include <err.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/vfs.h>

#define RING_EVERY_NS NS_PER_MS
/* A tracer stops a thread for a moment at each signal or system call. */
#define STOP_GRACE_NS (500 * NS_PER_MS)

int require_running(const struct process *process)
{
	for (uint64_t began = os_now_ns();; os_sleep(RING_EVERY_NS)) {
		struct thread_status status;
		int thread = process_open_thread(process, &status);

		if (thread < 0)
			errx(EXIT_FAILURE, "process %d has ended, or is a thread of the kernel",
			     process->id);
		if (status.state != 'T' && status.state != 't')
			return thread;
		if (os_now_ns() - began > STOP_GRACE_NS)
			errx(EXIT_FAILURE, "process %d is stopped by %s, and cannot answer",
			     process->id, status.state == 'T' ? "a signal" : "a debugger");
		close(thread);
	}
}

static __attribute__((noreturn)) void refuse_access(const struct process *process)
{
	if (errno == EACCES || errno == EPERM)
		errx(EXIT_FAILURE,
		     "only its owner or root may ask process %d; and only root if it is "
		     "set-user-ID or has changed its user",
		     process->id);
	err(EXIT_FAILURE, "cannot ask process %d", process->id);
}

/* Or an id from /proc could name another process in a system call. */
static void require_own_proc(void)
{
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		errx(EXIT_FAILURE, "/proc belongs to another PID namespace than this command");
}

/* Returns the signal. */
static int find_doorbell(const struct process *process, int thread)
{
	FILE *maps = open_stream_at(thread, "maps");
	int version = 0, number = 0;
	bool has_heap = false;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		refuse_access(process);
	while (!number && getline(&line, &size, maps) > 0) {
		const char *file = strchr(line, '/') ?: "";

		has_heap |= !strcmp(file, "/memfd:" COUNTERS_FILE_NAME " (deleted)\n");
		sscanf(file, "/memfd:" DOORBELL_NAME, &version, &number);
	}
	free(line);
	fclose(maps);
	if (!version && !has_heap)
		errx(EXIT_FAILURE,
		     "process %d has no pagegc heap: it has not called pgc_init, or uses libgc "
		     "and was not started by `pagegc run`",
		     process->id);
	if (version != QUERY_VERSION || number < 1 || number >= NSIG)
		errx(EXIT_FAILURE,
		     "process %d has another version of the library: use the pagegc that came "
		     "with it",
		     process->id);
	return number;
}

/*
 * Rings at the next thread that would hear it. The signal's default action is to kill, so this has
 * just seen a handler for it; and exec, which drops that, also drops a pending signal of a timer.
 */
static void ring_once(const struct process *process, DIR *threads, int number, uint64_t token)
{
	siginfo_t info = { .si_signo = number, .si_code = SI_TIMER };
	struct thread_status status;
	pid_t thread;

	info.si_timerid = DOORBELL_MARK;
	info.si_ptr = (void *)token;
	while ((thread = next_number(threads)) >= 0) {
		if (!process_read_thread(process, thread, &status) ||
		    !(status.caught & ~status.blocked & ~status.pending & os_signal_bit(number)))
			continue;
		if (os_system_call(SYS_rt_tgsigqueueinfo, status.process, thread, number,
				   (long)&info, 0, 0) != 0 &&
		    errno != ESRCH && errno != EAGAIN)
			refuse_access(process);
		return;
	}
	rewinddir(threads);
}

/* Root must not be made to open a device or a named pipe of the process's choice. */
static int open_pipe(const struct process *process, int thread, int number, int access)
{
	int self = open("/proc/self", O_PATH | O_CLOEXEC);
	int path = reopen_descriptor(thread, number, O_PATH);
	struct statfs system;

	if (path < 0)
		refuse_access(process);
	if (fstatfs(path, &system) != 0 || system.f_type != PIPEFS_MAGIC)
		refuse_reply(process);

	int pipe = reopen_descriptor(self, path, access);

	if (pipe < 0)
		refuse_access(process);
	close(path);
	close(self);
	return pipe;
}

static bool open_pipes(const struct process *process, int thread, uint64_t token,
		       int pipes[PIPE_COUNT])
{
	char prefix[MEMFD_NAME_SIZE], rest[MEMFD_NAME_SIZE];

	snprintf(prefix, sizeof(prefix), QUERY_LABEL_PREFIX, token);
	if (find_memfd(thread, prefix, rest) < 0) {
		if (errno != ENOENT && errno != ESRCH)
			refuse_access(process);
		return false;
	}
	if (sscanf(rest, QUERY_LABEL_PIPES, &pipes[PIPE_QUESTION], &pipes[PIPE_OUTPUT],
		   &pipes[PIPE_STATUS]) != PIPE_COUNT)
		refuse_reply(process);
	for (enum query_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		pipes[pipe] = open_pipe(process, thread, pipes[pipe],
					pipe == PIPE_QUESTION ? O_WRONLY : O_RDONLY);
	return true;
}

void ring(const struct process *process, int pipes[PIPE_COUNT])
{
	uint64_t began = os_now_ns(), token;
	bool has_answered = false;

	require_own_proc();
	close(require_running(process));

	DIR *threads = open_listing_at(process->directory, "task");

	if (!threads || getentropy(&token, sizeof(token)) != 0)
		refuse_access(process);
	token |= 1;
	while (!has_answered) {
		int thread = require_running(process);

		if (os_now_ns() - began > QUERY_PATIENCE_NS)
			errx(EXIT_FAILURE,
			     "process %d does not answer: it is in a long pause, frozen, or busy with "
			     "%d other commands; or it cannot start a thread or open a pipe",
			     process->id, MAX_QUERIES);
		/* Each time, since it may have changed its signal, or become another program. */
		ring_once(process, threads, find_doorbell(process, thread), token);
		os_sleep(RING_EVERY_NS);
		has_answered = open_pipes(process, thread, token, pipes);
		close(thread);
	}
	closedir(threads);
}
