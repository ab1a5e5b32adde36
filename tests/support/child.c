// SPDX-License-Identifier: MIT
#include "support/child.h"

#include <pagegc.h>

#include "os/os.h"

#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { HANG_MS = 120000, NOBODY = 65534 };

/* Less than run_child has, which would leave a child that hangs behind. */
#define CHILD_PATIENCE_NS (60 * NS_PER_SECOND)

static bool drops_privilege;

void check_failed(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "%s:%d: failed: %s (last error: %s)\n", file, line, condition,
		pgc_error());
	_exit(1);
}

void drop_privilege(void)
{
	if (geteuid() == 0)
		CHECK(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
	/* As after an exec. Otherwise its files in /proc stay root's. */
	CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
}

static __attribute__((noreturn)) void be_child(const char *options, void (*body)(void))
{
	static const int caught_by_cmocka[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS };

	for (size_t i = 0; i < sizeof(caught_by_cmocka) / sizeof(int); i++)
		signal(caught_by_cmocka[i], SIG_DFL);
	if (drops_privilege) {
		CHECK(chdir(BUILD_DIR) == 0);
		drop_privilege();
	}
	if (options)
		CHECK(pgc_init(options) == 0);
	body();
	exit(0);
}

struct outcome run_child(const char *options, void (*body)(void))
{
	struct outcome outcome = { 0 };
	int output = memfd_create("stderr", 0);

	fflush(NULL);

	pid_t child = fork();

	assert_true(child >= 0 && output >= 0);
	if (!child) {
		dup2(output, STDERR_FILENO);
		be_child(options, body);
	}

	struct pollfd end = { pidfd_open(child, 0), POLLIN, 0 };

	if (poll(&end, 1, HANG_MS) == 0)
		kill(child, SIGKILL);
	waitpid(child, &outcome.status, 0);

	off_t room = sizeof(outcome.output) - 1, length = lseek(output, 0, SEEK_END);

	assert_true(pread(output, outcome.output, room, length > room ? length - room : 0) >= 0);
	close(output);
	close(end.fd);
	return outcome;
}

static void expect_success_as(bool is_unprivileged, const char *options, void (*body)(void))
{
	if (!suite_wants(options))
		return;
	drops_privilege = is_unprivileged;

	struct outcome outcome = run_child(options, body);

	drops_privilege = false;
	if (outcome.status)
		fprintf(stderr, "With \"%s\"%s: %s\n%s", options ? options : "",
			is_unprivileged ? ", without privilege" : "",
			WIFSIGNALED(outcome.status) ? strsignal(WTERMSIG(outcome.status)) :
						      "failed",
			outcome.output);
	assert_int_equal(outcome.status, 0);
}

void expect_success(const char *options, void (*body)(void))
{
	expect_success_as(false, options, body);
}

void expect_success_without_privilege(const char *options, void (*body)(void))
{
	expect_success_as(true, options, body);
}

void await_child(pid_t child)
{
	uint64_t deadline = os_now_ns() + CHILD_PATIENCE_NS;
	int status = -1;

	CHECK(child > 0);
	while (waitpid(child, &status, WNOHANG) == 0) {
		if (os_now_ns() > deadline)
			kill(child, SIGKILL);
		usleep(500);
	}
	CHECK(status == 0);
}

static void expect_success_with(const char *first, const char *options, void (*body)(void))
{
	char all[512];

	snprintf(all, sizeof(all), "%s,%s", first, options);
	expect_success(all, body);
}

void expect_success_on_each_collector(const char *options, void (*body)(void))
{
	for (const char *const *collector = each_collector; *collector; collector++)
		expect_success_with(*collector, options, body);
}

static bool is_oldest_guest(void)
{
	const char *kernel = getenv("PAGEGC_GUEST");

	return kernel && !strcmp(kernel, "6.1");
}

void expect_roots_kept(const char *options, void (*body)(void))
{
	if (in_guest() && !is_oldest_guest())
		expect_success_with("barrier=uffd", options, body);
	else
		expect_success(options, body);
}

void expect_roots_kept_on_each_collector(const char *options, void (*body)(void))
{
	char sticky[512];

	if (!in_guest()) {
		expect_success_on_each_collector(options, body);
		return;
	}
	snprintf(sticky, sizeof(sticky), "%s,%s", OVERLAPPING_STICKY, options);
	expect_roots_kept(sticky, body);
	expect_success_with(RESTLESS_Z, options, body);
}

void expect_success_with_each_in_environment(void (*body)(void))
{
	for (const char *const *collector = each_collector; *collector; collector++) {
		setenv("PAGEGC_OPTIONS", *collector, 1);

		struct outcome outcome = run_child(NULL, body);

		unsetenv("PAGEGC_OPTIONS");
		if (outcome.status)
			fail_msg("With \"%s\": status %#x\n%s", *collector, outcome.status,
				 outcome.output);
	}
}

const char *guest_collector(void)
{
	return is_oldest_guest() ? "cms" : "g1";
}

bool in_guest(void)
{
	return getenv("PAGEGC_GUEST") != NULL;
}

void skip_in_guest(void)
{
	if (in_guest()) {
		print_message("this does not depend on the kernel; the host runs it\n");
		skip();
	}
}

void need_guest(const char *reason)
{
	if (!in_guest()) {
		print_message("this %s; the guests run it\n", reason);
		skip();
	}
}

/* To a deadline: the time that nanosleep has left need not shrink while pauses interrupt it. */
void sleep_ms(unsigned int ms)
{
	uint64_t ns = os_now_ns() + ms * NS_PER_MS;
	struct timespec deadline = { ns / NS_PER_SECOND, ns % NS_PER_SECOND };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
		;
}

/* AddressSanitizer would put gaps around the array, and the old words would stay in them. */
__attribute__((noinline, no_sanitize_address)) void scrub_stack(void)
{
	char dead[32768];

	explicit_bzero(dead, sizeof(dead));
}

void refuse_system_call(long number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(steps[0]), steps };

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
	      0);
}
