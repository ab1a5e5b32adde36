// SPDX-License-Identifier: MIT
#include "cli/arguments.h"

#include "cli/commands.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)

int next_option(int argc, char **argv, const char *letters, const struct option *options,
		const char *usage)
{
	/* For getopt's own messages. */
	argv[0] = program_invocation_short_name;

	int option = getopt_long(argc, argv, letters, options, NULL);

	if (option != 'h' && option != '?')
		return option;
	fprintf(option == 'h' ? stdout : stderr, "%s\n", usage);
	exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
}

void expect_words(int argc, char **argv, int count, const char *otherwise, const char *usage)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };

	next_option(argc, argv, "h", options, usage);
	if (argc - optind != count)
		errx(EXIT_USAGE, "%s\n%s", otherwise, usage);
}

int parse_count(const char *what, const char *text)
{
	char *end;
	long count = strtol(text, &end, 10);

	if (end[strspn(end, " \n")] || count < 1 || count > INT_MAX)
		errx(EXIT_USAGE, "%s must be a number from 1 to %d, not \"%s\"", what, INT_MAX,
		     text);
	return (int)count;
}

uint64_t parse_duration(const char *what, const char *text, uint64_t unit_ns)
{
	const struct {
		const char *name;
		uint64_t ns;
	} units[] = { { "", unit_ns },	      { "ms", NS_PER_MS },	{ "s", NS_PER_SECOND },
		      { "m", NS_PER_MINUTE }, { "min", NS_PER_MINUTE }, { "h", NS_PER_HOUR } };
	char *unit;
	double number = strtod(text, &unit), ns = 0;

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (!strcasecmp(unit + strspn(unit, " "), units[i].name))
			ns = number * (double)units[i].ns;
	if (!(ns >= NS_PER_MS && ns <= 24 * NS_PER_HOUR))
		errx(EXIT_USAGE, "%s must be from 1ms to 86400s, as in 250ms, 1s or 5m, not \"%s\"",
		     what, text);
	return (uint64_t)ns;
}
