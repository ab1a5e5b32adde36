// SPDX-License-Identifier: MIT
/* pagegc stat: the arguments, which are jstat's, and the sampling loop. */
#include "cli/stat.h"

#include "cli/commands.h"
#include "os/os.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define LONGEST_INTERVAL_NS (NS_PER_SECOND * 60 * 60 * 24)

static const char usage[] =
	"usage: pagegc stat [VIEW] [-t] [-hLINES] PID [INTERVAL [COUNT]]\n"
	"\n"
	"  -gcutil       how full each space is, with counts and times of pauses (default)\n"
	"  -gccause      the same, with the causes of the last pause and the current one\n"
	"  -gc           sizes in KiB in place of percentages\n"
	"  --json        every figure, one object a line\n"
	"  --prometheus  every figure, in Prometheus's text format\n"
	"  -t            start each row with the seconds since pgc_init\n"
	"  -hLINES       repeat the header after that many rows\n"
	"  INTERVAL      250 or 250ms, 1s, 0.5s; without COUNT, until the process ends\n";

struct request {
	bool help;
	struct stat_layout layout;
	uint64_t process, interval_ns, count, rows_per_header;
};

static int parse_count(const char *what, const char *text, uint64_t *count)
{
	char *end;

	*count = strtoull(text, &end, 10);
	if (strchr(text, '-') || end[strspn(end, " ")] || *count < 1 || *count > INT_MAX)
		return fail(EINVAL, "%s must be a number from 1 to %d, not \"%s\"", what, INT_MAX,
			    text);
	return 0;
}

static int parse_interval(const char *text, uint64_t *interval_ns)
{
	char *unit;
	double ns = strtod(text, &unit) * NS_PER_MS;

	unit += strspn(unit, " ");
	if (!strcasecmp(unit, "s"))
		ns *= 1000;
	else if (*unit && strcasecmp(unit, "ms") != 0)
		ns = 0;
	if (!(ns >= NS_PER_MS && ns <= LONGEST_INTERVAL_NS))
		return fail(
			EINVAL,
			"INTERVAL must be from 1ms to 86400s, as in 250, 250ms or 1s, not \"%s\"",
			text);
	*interval_ns = (uint64_t)ns;
	return 0;
}

static int parse_flag(const char *word, struct request *request)
{
	static const char *const views[] = {
		[VIEW_GCUTIL] = "gcutil", [VIEW_GCCAUSE] = "gccause",	    [VIEW_GC] = "gc",
		[VIEW_JSON] = "json",	  [VIEW_PROMETHEUS] = "prometheus",
	};
	const char *name = word + (word[1] == '-' ? 2 : 1);

	for (size_t view = 0; view < ARRAY_SIZE(views); view++)
		if (!strcasecmp(name, views[view])) {
			request->layout.view = view;
			return 0;
		}
	if (!strcasecmp(name, "t"))
		request->layout.timestamp = true;
	else if (!strcasecmp(name, "h") || !strcasecmp(name, "help"))
		request->help = true;
	else if (*name == 'h' && isdigit((unsigned char)name[1]))
		return parse_count("LINES", name + 1, &request->rows_per_header);
	else
		return fail(EINVAL, "there is no option \"%s\"", word);
	return 0;
}

static int parse_word(const char *word, struct request *request)
{
	if (*word == '-' && !isdigit((unsigned char)word[1]))
		return parse_flag(word, request);
	if (!request->process)
		return parse_count("PID", word, &request->process);
	if (!request->interval_ns)
		return parse_interval(word, &request->interval_ns);
	if (!request->count)
		return parse_count("COUNT", word, &request->count);
	return fail(EINVAL, "\"%s\" is one argument too many", word);
}

static int parse_arguments(int argc, char **argv, struct request *request)
{
	for (int i = 1; i < argc; i++)
		if (parse_word(argv[i], request) != 0)
			return -1;
	if (!request->process && !request->help)
		return fail(EINVAL, "a PID is needed");
	if (!request->count)
		request->count = request->interval_ns ? UINT64_MAX : 1;
	return 0;
}

/* Keeps the beat, but does not make up for samples that were missed. */
static void sleep_after(uint64_t *due_ns, uint64_t interval_ns)
{
	*due_ns = max_size(*due_ns + interval_ns, os_now_ns());

	struct timespec due = { *due_ns / NS_PER_SECOND, *due_ns % NS_PER_SECOND };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static int complain(int status)
{
	fprintf(stderr, "pagegc stat: %s\n", last_failure());
	return status;
}

static int watch(const struct request *request)
{
	int directory = stat_open_process(request->process);
	uint64_t due_ns = os_now_ns();
	struct sample sample;

	if (directory < 0)
		return complain(EXIT_FAILURE);
	for (uint64_t row = 0; row < request->count; row++) {
		if (row)
			sleep_after(&due_ns, request->interval_ns);
		/* It is no failure if a process ends while it is watched. */
		if (stat_take_sample(directory, request->process, &sample) != 0)
			return complain(row && errno == ENOENT ? EXIT_SUCCESS : EXIT_FAILURE);
		if (!row || (request->rows_per_header && row % request->rows_per_header == 0))
			stat_print_header(request->layout, &sample);
		stat_print_sample(request->layout, &sample);
		if (fflush(stdout) != 0 || ferror(stdout)) {
			fail(errno, "cannot write: %s", strerror(errno));
			return complain(EXIT_FAILURE);
		}
	}
	return EXIT_SUCCESS;
}

int stat_command(int argc, char **argv)
{
	struct request request = { 0 };

	if (parse_arguments(argc, argv, &request) != 0) {
		fprintf(stderr, "pagegc stat: %s\n%s", last_failure(), usage);
		return EXIT_USAGE;
	}
	if (request.help) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	return watch(&request);
}
