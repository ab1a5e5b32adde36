// SPDX-License-Identifier: MIT
/* pagegc-trace: see docs/reference/tracing.md. It has one thread. */
#include "attachments.h"
#include "command.h"
#include "program.h"
#include "report.h"
#include "text.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_PROBES_ADVICE "it runs neither pagegc nor a HotSpot JVM that was built with USDT probes"

enum { TICK_MS = 100 };
/* As in the shell. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };
enum source { SOURCE_RING, SOURCE_SIGNALS, SOURCE_TARGET_EXIT, SOURCE_HOLDS, SOURCE_COUNT };

static struct arguments arguments;
static pid_t target;
static struct pollfd sources[SOURCE_COUNT];

static void watch(enum source source, int fd)
{
	sources[source] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

static void on_record(const struct span *record)
{
	if (record->type == RECORD_NEW_FILE)
		attachments_inspect(record->pid);
	else
		report_record(record);
}

static void catch_signals(sigset_t *previous_mask)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
	sigset_t signals;

	sigemptyset(&signals);
	/* A blocked signal arrives even if it is ignored, which would defeat nohup. */
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct sigaction action;

		sigaction(endings[i], NULL, &action);
		if (endings[i] != SIGHUP || action.sa_handler != SIG_IGN)
			sigaddset(&signals, endings[i]);
	}
	watch(SOURCE_SIGNALS, signalfd(-1, &signals, SFD_CLOEXEC));
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, previous_mask);
	/* If it were ignored, the command's status would be lost. */
	signal(SIGCHLD, SIG_DFL);
}

/* True if tracing should end. A command is traced to its own end, and decides for itself. */
static bool take_signal(void)
{
	struct signalfd_siginfo signal;

	if (read(sources[SOURCE_SIGNALS].fd, &signal, sizeof(signal)) < 0)
		return false;
	/* What the terminal sends has reached the command already. */
	if (arguments.command && signal.ssi_code != SI_KERNEL)
		kill(target, signal.ssi_signo);
	return !arguments.command;
}

static int watch_exit(pid_t pid)
{
	watch(SOURCE_TARGET_EXIT, syscall(SYS_pidfd_open, pid, 0));
	if (sources[SOURCE_TARGET_EXIT].fd >= 0)
		return 0;
	if (errno == ESRCH)
		return complain("no process has the id %d", pid);
	if (errno == EINVAL || errno == ENOENT)
		return complain("%d is a thread, not a process", pid);
	return complain("cannot watch process %d: %m", pid);
}

/* Each probe of each attachment takes two descriptors. The command keeps the usual limit. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void trace(void)
{
	uint64_t end = arguments.duration ? now_ns() + arguments.duration : UINT64_MAX;
	uint64_t next_review = 0;
	bool done = false, tidying = false;

	while (!done) {
		poll(sources, SOURCE_COUNT, tidying ? 0 : TICK_MS);
		done = sources[SOURCE_TARGET_EXIT].revents || now_ns() >= end ||
		       (sources[SOURCE_SIGNALS].revents && take_signal());
		if (sources[SOURCE_HOLDS].revents)
			command_serve_hold(attachments_inspect);
		/* After the poll: a process's last records are sent before its exit shows. */
		program_read();
		if (!report_update() && !arguments.command)
			done = true;
		if (done)
			break;
		if (now_ns() >= next_review) {
			attachments_review();
			next_review = now_ns() + TICK_MS * MILLISECOND;
		}
		/* It is slow, so whoever is held goes first. */
		tidying = sources[SOURCE_HOLDS].revents || attachments_tidy();
	}
}

static int await_command(void)
{
	int status = 0;

	waitpid(target, &status, 0);
	if (!attachments_found_probes() && !attachments_failures())
		complain("found no probes in %s: " NO_PROBES_ADVICE,
			 printable(arguments.command[0]).text);
	return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static int start_command(const sigset_t *mask)
{
	target = command_start(arguments.command, mask);
	if (target < 0) {
		int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;

		complain("cannot run %s: %m", printable(arguments.command[0]).text);
		return status;
	}
	watch(SOURCE_HOLDS, command_holds_fd());
	return watch_exit(target) ? EXIT_FAILURE : 0;
}

static int announce_start(void)
{
	if (target == EVERY_PROCESS)
		complain("tracing every process; Ctrl-C ends");
	else if (attachments_found_probes())
		complain("tracing process %d; Ctrl-C ends", target);
	else if (attachments_failures())
		return -1;
	else
		return complain("found no probes in process %d: " NO_PROBES_ADVICE, target);
	return 0;
}

int main(int count, char **words)
{
	sigset_t usual_mask;
	int status = 0;

	text_init();
	arguments = parse_arguments(count, words);
	target = arguments.pid;
	for (enum source source = 0; source < SOURCE_COUNT; source++)
		watch(source, -1);
	if (program_check_machine() || (target > 0 && watch_exit(target)))
		return EXIT_FAILURE;
	catch_signals(&usual_mask);
	if (program_load(arguments.ring_size, target == EVERY_PROCESS, on_record) ||
	    report_open(&arguments))
		return EXIT_FAILURE;
	watch(SOURCE_RING, program_ring_fd());

	if (arguments.command)
		status = start_command(&usual_mask);
	if (status)
		return status;
	raise_file_limit();
	attachments_start(target);
	if (!arguments.command && announce_start())
		return EXIT_FAILURE;
	trace();
	if (arguments.command)
		status = await_command();

	bool has_failed = report_close(attachments_blind_spots()) || attachments_failures() ||
			  (arguments.command && !attachments_found_probes());

	return status ?: has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
