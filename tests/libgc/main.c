// SPDX-License-Identifier: MIT
/* Runs each case in a process of its own, and judges how that ended. */
#include "libgc/cases.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cmocka.h>

enum { MAX_CASES = 512, HANG_SECONDS = 120 };

static const struct test_case *cases[MAX_CASES];
static size_t case_count;

void add_case(const struct test_case *added)
{
	CHECK(case_count < MAX_CASES);
	cases[case_count++] = added;
}

static __attribute__((noreturn)) void start_case(const struct test_case *chosen, int output)
{
	char *settings = chosen->environment ? strdup(chosen->environment) : NULL, *options;

	while (settings)
		CHECK(putenv(strsep(&settings, " ")) == 0);
	CHECK(asprintf(&options, "PAGEGC_OPTIONS=%s,%s", getenv("PAGEGC_OPTIONS") ?: "",
		       chosen->options ?: "") > 0);
	CHECK(putenv(options) == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0);
	CHECK(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
	alarm(HANG_SECONDS);
	execl("/proc/self/exe", "conformance", "--case", chosen->name, NULL);
	check_failed(__FILE__, __LINE__, "execl");
}

/* What is wrong with this end, or NULL. */
static const char *fault_in(const struct test_case *ended, int status, const char *text)
{
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	if (signal == SIGALRM)
		return "it hung";
	if (ended->dies && !status)
		return "it should have died";
	if (!ended->dies && status)
		return signal ? strsignal(signal) : "it failed";
	if (ended->prints && !strstr(text, ended->prints))
		return "its output lacks what was expected";
	return ended->is_silent && *text ? "it should have printed nothing" : NULL;
}

static void run_case(void **state)
{
	const struct test_case *chosen = *state;
	static char text[65536];
	int status;

	if (chosen->only_pagegc && !on_pagegc()) {
		print_message("this is about pagegc alone, so Debian's libgc skips it\n");
		skip();
	}
	fflush(NULL);

	int output = memfd_create("output", MFD_CLOEXEC);
	pid_t child = fork();

	if (!child)
		start_case(chosen, output);
	assert_int_equal(waitpid(child, &status, 0), child);

	ssize_t length = pread(output, text, sizeof(text) - 1, 0);

	close(output);
	assert_true(length >= 0);
	text[length] = '\0';

	const char *fault = fault_in(chosen, status, text);

	if (fault)
		fail_msg("%s: %s\n%s", chosen->name, fault, text);
}

static bool matches_any(const char *name, char **patterns)
{
	for (char **pattern = patterns; *pattern; pattern++)
		if (fnmatch(*pattern, name, FNM_EXTMATCH) == 0)
			return true;
	return !*patterns;
}

int main(int argc, char **argv)
{
	static struct CMUnitTest tests[MAX_CASES];
	size_t count = 0;

	if (argc < 2) {
		fputs("usage: conformance debian|pagegc [PATTERN...]\n"
		      "       conformance --case NAME    in this process, for a debugger\n",
		      stderr);
		return 2;
	}
	for (size_t i = 0; i < case_count; i++)
		if (matches_any(cases[i]->name, argv + 2))
			tests[count++] = (struct CMUnitTest){ cases[i]->name, run_case,
							      .initial_state = (void *)cases[i] };
	if (!count) {
		fputs("conformance: no case has such a name\n", stderr);
		return 2;
	}
	if (!strcmp(argv[1], "--case")) {
		((const struct test_case *)tests[0].initial_state)->body();
		return 0;
	}
	if (strcmp(argv[1], loaded_library()) != 0) {
		fprintf(stderr, "conformance: the library is %s's, not %s's\n", loaded_library(),
			argv[1]);
		return 2;
	}
	return _cmocka_run_group_tests(argv[1], tests, count, NULL, NULL) != 0;
}
