// SPDX-License-Identifier: MIT
/* pagegc stat: the arguments, which are jstat's, and the sampling loop. */
#include "cli/stat.h"

#include "cli/arguments.h"
#include "cli/commands.h"
#include "os/os.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
	"usage: pagegc stat [VIEW] [-t] [-hLINES] PID [INTERVAL [COUNT]]\n"
	"\n"
	"  -gcutil       how full each space is, with pauses, stalls and barrier waits (default)\n"
	"  -gccause      spaces and pauses, with the causes of the last pause and the current one\n"
	"  -gc           sizes in KiB in place of percentages\n"
	"  --json        every figure, one object a line\n"
	"  --prometheus  every figure, in Prometheus's text format\n"
	"  -t            start each row with the seconds since pgc_init\n"
	"  -hLINES       repeat the header after that many rows\n"
	"  INTERVAL      250 or 250ms, 1s, 0.5s; without COUNT, until the process ends";

#define refuse(format, ...) errx(EXIT_USAGE, format "\n%s", ##__VA_ARGS__, usage)

struct request {
	enum stat_view view;
	bool help, timestamp;
	uint64_t process, interval_ns, count, rows_per_header;
};

static void parse_flag(const char *word, struct request *request)
{
	static const char *const views[] = {
		[VIEW_GCUTIL] = "gcutil", [VIEW_GCCAUSE] = "gccause",	    [VIEW_GC] = "gc",
		[VIEW_JSON] = "json",	  [VIEW_PROMETHEUS] = "prometheus",
	};
	const char *name = word + (word[1] == '-' ? 2 : 1);

	for (size_t view = 0; view < ARRAY_SIZE(views); view++)
		if (!strcasecmp(name, views[view])) {
			request->view = view;
			return;
		}
	if (!strcasecmp(name, "t"))
		request->timestamp = true;
	else if (!strcasecmp(name, "h") || !strcasecmp(name, "help"))
		request->help = true;
	else if (*name == 'h' && isdigit((unsigned char)name[1]))
		request->rows_per_header = parse_count("LINES", name + 1);
	else
		refuse("there is no option \"%s\"", word);
}

static void parse_word(const char *word, struct request *request)
{
	if (*word == '-' && !isdigit((unsigned char)word[1]))
		parse_flag(word, request);
	else if (!request->process)
		request->process = parse_count("PID", word);
	else if (!request->interval_ns)
		request->interval_ns = parse_duration("INTERVAL", word, NS_PER_MS);
	else if (!request->count)
		request->count = parse_count("COUNT", word);
	else
		refuse("\"%s\" is one argument too many", word);
}

static void watch(const struct request *request)
{
	struct process process = process_open_id((pid_t)request->process);
	uint64_t count = request->count ?: request->interval_ns ? UINT64_MAX : 1;
	uint64_t rows_per_header = request->rows_per_header ?: count, due_ns = os_now_ns();
	struct sample sample = { .process = request->process };

	for (uint64_t row = 0; row < count; row++) {
		/* Keeps the beat, but does not make up for samples that were missed. */
		if (row) {
			due_ns = max_size(due_ns + request->interval_ns, os_now_ns());
			os_sleep(left_of(due_ns, os_now_ns()));
		}
		/* It is no failure if a process ends while it is watched. */
		stat_take_sample(&process, &sample, row ? EXIT_SUCCESS : EXIT_FAILURE);
		stat_print(&sample, request->view, request->timestamp, row % rows_per_header == 0);
		if (fflush(stdout) != 0 || ferror(stdout))
			err(EXIT_FAILURE, "cannot write");
	}
}

int stat_command(int argc, char **argv)
{
	struct request request = { 0 };

	for (int i = 1; i < argc; i++)
		parse_word(argv[i], &request);
	if (request.help)
		puts(usage);
	else if (request.process)
		watch(&request);
	else
		refuse("a PID is needed");
	return EXIT_SUCCESS;
}
