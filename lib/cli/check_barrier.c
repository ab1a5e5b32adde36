// SPDX-License-Identifier: MIT
/* pagegc check-barrier: runs the contract's cases. Only their processes load the plug-in. */
#include <pagegc.h>

#include "barrier/core.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/contract.h"
#include "cli/text.h"

#include <err.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const char usage[] =
	"usage: pagegc check-barrier [--cases PATTERN] [--timeout TIME] [--quick] PATH\n"
	"\n"
	"Runs the contract suite, and then each collector with verify=1, on the barrier plug-in\n"
	"at PATH. The name of a built-in barrier will do too.\n"
	"\n"
	"  --cases PATTERN  only the cases whose names match, as in '*fork*'\n"
	"  --timeout TIME   the limit for each case (30s)\n"
	"  --quick          fewer steps, for an emulator";

static const char *const collectors[] = { "sticky", "serial", "parallel", "cms", "g1", "z" };

enum result { PASSED, SKIPPED, FAILED, RESULTS };

static const char *pattern = "*", *collector;
static uint64_t limit_ns = 30 * NS_PER_SECOND;
static unsigned int counts[RESULTS];

void check_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	if (*pgc_error())
		fprintf(stderr, "the last error: %s\n", pgc_error());
	_exit(EXIT_FAILURE);
}

/* As the constructors of a program that was built for this barrier do. */
static void announce_stores(void)
{
	if (!strcmp(contract.barrier, software_backend.name))
		pgc_card_table_start(512, false);
	if (!plugin_path(contract.barrier))
		return;

	const struct pgc_backend *backend = plugin_load(plugin_path(contract.barrier));

	if (backend)
		pgc_stores_start(backend);
}

static void opens(void)
{
	pgc_barrier *barrier =
		pgc_barrier_open(contract.barrier, os_map(OS_PAGE_SIZE), OS_PAGE_SIZE);

	if (!barrier) {
		fprintf(stderr, "%s\n", pgc_error());
		_exit(EXIT_FAILURE);
	}
	pgc_barrier_close(barrier);
}

static void run_collector(void)
{
	contract_run_collector(collector);
}

/* Returns whether it ended in time. Whatever it has forked ends with it. */
static bool run_in_child(void (*body)(void), int output, int *status)
{
	fflush(NULL);

	pid_t child = fork();

	if (!child) {
		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(output, STDERR_FILENO);
		announce_stores();
		body();
		_exit(EXIT_SUCCESS);
	}

	struct pollfd end = { child < 0 ? -1 : pidfd_open(child, 0), POLLIN, 0 };

	if (end.fd < 0)
		err(EXIT_FAILURE, "cannot start a process");
	setpgid(child, child);

	bool has_ended = poll(&end, 1, (int)(limit_ns / NS_PER_MS)) > 0;

	kill(-child, SIGKILL);
	waitpid(child, status, 0);
	close(end.fd);
	return has_ended;
}

static void print_output(FILE *output)
{
	enum { MAX_LINES = 20 };
	char line[512];

	rewind(output);
	for (int i = 0; i < MAX_LINES && fgets(line, sizeof(line), output); i++)
		printf("        %.*s\n", (int)strcspn(line, "\n"), line);
}

static enum result run_case(const char *title, void (*body)(void))
{
	static const char *const words[RESULTS] = { "ok", "skipped", "FAILED" };
	FILE *output = fdopen(memfd_create("stderr", 0), "r");
	int status = 0;

	if (!output)
		err(EXIT_FAILURE, "cannot make a file for a case's output");

	bool has_ended = run_in_child(body, fileno(output), &status);
	enum result result = status == W_EXITCODE(CONTRACT_SKIPPED, 0) ? SKIPPED :
			     status				       ? FAILED :
									 PASSED;

	printf("%-8s%s", words[result], title);
	if (!has_ended && status)
		printf(": it did not end within %g s", (double)limit_ns / NS_PER_SECOND);
	else if (WIFSIGNALED(status))
		printf(": %s", strsignal(WTERMSIG(status)));
	putchar('\n');
	if (result != PASSED)
		print_output(output);
	fclose(output);
	counts[result]++;
	return result;
}

static void run_if_chosen(const char *title, void (*body)(void))
{
	if (!fnmatch(pattern, title, 0))
		run_case(title, body);
}

static const char *barrier_name(const char *word)
{
	for (size_t i = 0; pgc_barrier_list(i); i++)
		if (!strcasecmp(word, pgc_barrier_list(i)))
			return pgc_barrier_list(i);
	if (strchr(word, ','))
		errx(EXIT_USAGE, "a comma ends an option, so barrier=plugin: cannot name %s", word);
	return text_of("plugin:%s", plugin_path(word) ?: word);
}

static void read_arguments(int argc, char **argv)
{
	static const struct option options[] = { { "cases", required_argument, NULL, 'c' },
						 { "timeout", required_argument, NULL, 't' },
						 { "quick", no_argument, NULL, 'q' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };

	for (int letter; (letter = next_option(argc, argv, "h", options, usage)) != -1;) {
		if (letter == 'c')
			pattern = optarg;
		else if (letter == 't')
			limit_ns = parse_duration("--timeout", optarg, NS_PER_SECOND);
		else
			contract.is_quick = true;
	}
	if (argc - optind != 1)
		errx(EXIT_USAGE, "one PATH is needed\n%s", usage);
	contract.barrier = barrier_name(argv[optind]);
}

int check_barrier_command(int argc, char **argv)
{
	read_arguments(argc, argv);
	/* It could name another barrier. */
	unsetenv("PAGEGC_OPTIONS");
	/* If that were ignored, every child would seem to have passed. */
	signal(SIGCHLD, SIG_DFL);
	if (run_case("opens", opens) != PASSED)
		return EXIT_FAILURE;
	for (size_t i = 0; i < contract_case_count; i++)
		run_if_chosen(contract_cases[i].title, contract_cases[i].body);
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++) {
		collector = collectors[i];
		run_if_chosen(text_of("serves_the_collector_%s", collector), run_collector);
	}
	if (counts[PASSED] + counts[SKIPPED] + counts[FAILED] == 1)
		errx(EXIT_USAGE, "no case matches \"%s\"", pattern);
	printf("%u passed, %u skipped, %u failed\n", counts[PASSED], counts[SKIPPED],
	       counts[FAILED]);
	return counts[FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
