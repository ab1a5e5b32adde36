// SPDX-License-Identifier: MIT
#include "os/copy.h"

#include "os/os.h"
#include "os/signals.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#define CLOSING_PATIENCE_NS (10 * NS_PER_MS)

enum { LONGEST_POLL_MS = 32 };
enum copy_stage { COPY_FORKED, COPY_RUNS, COPY_IS_DONE };

/* On a page that both processes share. */
struct copy_report {
	uint32_t stage;
	int error;
	char message[OS_PAGE_SIZE / 2];
};

/* Calls go past the interposers, whose locks may be held, and are no cancellation points. */
static long call(long number, long a, long b, long c)
{
	return os_system_call(number, a, b, c, 0, 0, 0);
}

static void close_all_but(int kept)
{
	struct rlimit limit = { 0 };

	if ((!kept || !call(SYS_close_range, 0, kept - 1, 0)) &&
	    !call(SYS_close_range, kept + 1, UINT32_MAX, 0))
		return;
	/* Before Linux 5.9. */
	getrlimit(RLIMIT_NOFILE, &limit);
	for (long number = 0; number < (long)limit.rlim_cur; number++)
		if (number != kept)
			call(SYS_close, number, 0, 0);
}

/* This fails without /proc, and for an unprivileged process that may not be traced. */
static void offer_to_oom_killer(void)
{
	static const char most[] = "1000";
	long file = call(SYS_openat, AT_FDCWD, (long)"/proc/self/oom_score_adj", O_WRONLY);

	if (file >= 0) {
		call(SYS_write, file, (long)most, strlen(most));
		call(SYS_close, file, 0, 0);
	}
}

static void run_copy(const struct os_copy *copy, pid_t parent)
{
	struct copy_report *report = copy->report;

	os_mask_signals(SIG_SETMASK, UINT64_MAX);
	call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0);
	if (getppid() != parent)
		return;
	/* If it were stopped with the program's process group, that would send a SIGCHLD. */
	setpgid(0, 0);
	close_all_but(copy->output);
	offer_to_oom_killer();
	call(SYS_prctl, PR_SET_DUMPABLE, 0, 0);
	store_release(report->stage, COPY_RUNS);
	call(SYS_futex, (long)&report->stage, FUTEX_WAKE, 1);
	/* The thread that forked may be a real-time one. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	if (copy->job(copy->argument) != 0) {
		report->error = errno ?: EIO;
		snprintf(report->message, sizeof(report->message), "%s", last_failure());
	}
	store_release(report->stage, COPY_IS_DONE);
}

/*
 * While the copy has a descriptor too, the program's close would release no lock of flock, and
 * leave it in an epoll set. So the caller's pause covers that moment.
 */
static void await_closing(const struct copy_report *report)
{
	uint64_t end = os_now_ns() + CLOSING_PATIENCE_NS;

	while (load_acquire(report->stage) == COPY_FORKED && os_now_ns() < end)
		os_system_call(SYS_futex, (long)&report->stage, FUTEX_WAIT, COPY_FORKED,
			       (long)&(struct timespec){ 0, NS_PER_MS }, 0, 0);
}

int os_copy_start(struct os_copy *copy)
{
	pid_t parent = getpid();

	copy->report =
		mmap(NULL, OS_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	/* Without flags, and so without a signal for its end. */
	copy->process = copy->report == MAP_FAILED ? -1 : (pid_t)call(SYS_clone, 0, 0, 0);
	if (copy->process == 0) {
		run_copy(copy, parent);
		_exit(0);
	}
	if (copy->process > 0) {
		await_closing(copy->report);
		return 0;
	}

	int error = errno;

	if (copy->report != MAP_FAILED)
		os_unmap(copy->report, OS_PAGE_SIZE);
	return fail(error, "cannot fork a copy of the process: %s",
		    error == EAGAIN ? "a limit on the number of processes is reached" :
				      strerrordesc_np(error));
}

struct progress {
	struct timespec cpu_time;
	uint64_t checked_ns, idle_ns;
};

/* A lock that another thread held at the fork is never released in the copy. */
static bool is_stuck(const struct os_copy *copy, struct progress *progress)
{
	struct progress before = *progress;
	clockid_t clock;

	progress->checked_ns = os_now_ns();
	/* A long gap means that both processes were frozen. */
	progress->idle_ns +=
		min_size(progress->checked_ns - before.checked_ns, LONGEST_POLL_MS * NS_PER_MS);
	if (clock_getcpuclockid(copy->process, &clock) != 0 ||
	    clock_gettime(clock, &progress->cpu_time) != 0 ||
	    progress->cpu_time.tv_nsec != before.cpu_time.tv_nsec)
		progress->idle_ns = 0;
	return progress->idle_ns > copy->patience_ns;
}

/* Returns why it had to be killed, or 0. A pidfd would need a free descriptor, and Linux 5.3. */
static int reap(const struct os_copy *copy, int *status)
{
	struct pollfd output = { copy->output, 0, 0 };
	struct progress progress = { 0 };

	for (int ms = 1; waitpid(copy->process, status, __WCLONE | WNOHANG) == 0;
	     ms = (int)min_size(2 * (size_t)ms, LONGEST_POLL_MS)) {
		bool has_reader = !(output.revents & (POLLHUP | POLLERR));

		if (!has_reader || is_stuck(copy, &progress)) {
			kill(copy->process, SIGKILL);
			while (waitpid(copy->process, status, __WCLONE) < 0 && errno == EINTR)
				;
			return has_reader ? EDEADLK : EPIPE;
		}
		/* The program has closed it, and poll would return at once. */
		if (output.revents & POLLNVAL)
			output.fd = -1;
		poll(&output, 1, ms);
	}
	return 0;
}

static int read_report(const struct copy_report *report, int why_killed, int status)
{
	if (load_acquire(report->stage) == COPY_IS_DONE)
		return report->error ? fail(report->error, "%s", report->message) : 0;
	if (why_killed == EPIPE)
		return fail(EPIPE, "the reader has gone");
	if (why_killed)
		return fail(why_killed,
			    "the forked copy of the process is stuck, perhaps on a lock "
			    "in a callback of the program's");
	if (!WIFSIGNALED(status))
		return fail(EIO, "the forked copy of the process ended early");
	if (WTERMSIG(status) == SIGKILL)
		return fail(
			ENOMEM,
			"the forked copy of the process was killed, perhaps for want of memory");
	return fail(EIO, "the forked copy of the process died: %s",
		    sigdescr_np(WTERMSIG(status)) ?: "Unknown signal");
}

int os_copy_finish(struct os_copy *copy)
{
	int status = 0;
	int why_killed = reap(copy, &status);
	int result = read_report(copy->report, why_killed, status);

	os_unmap(copy->report, OS_PAGE_SIZE);
	return result;
}
