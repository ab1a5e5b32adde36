// SPDX-License-Identifier: MIT
/* The pagegc command: picks a subcommand. */
#include "base/options.h"
#include "cli/arguments.h"
#include "cli/commands.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static int options_command(int argc, char **argv)
{
	static const char usage[] = "usage: pagegc options [--markdown]";
	static const struct option known[] = { { "markdown", no_argument, NULL, 'm' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	bool markdown = false;

	while (next_option(argc, argv, "h", known, usage) != -1)
		markdown = true;
	if (optind < argc)
		errx(EXIT_USAGE, "too many arguments\n%s", usage);
	options_describe(stdout, markdown);
	return 0;
}

static const struct {
	const char *name, *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "check-barrier", "run the contract suite on a barrier plug-in", check_barrier_command },
	{ "collect", "run a full collection in a running process", collect_command },
	{ "compare", "run a program under each barrier, and show what each costs",
	  compare_command },
	{ "doctor", "show what this machine offers, and how to enable the rest", doctor_command },
	{ "dump", "write a heap dump of a running process, in the HPROF format", dump_command },
	{ "histo", "count a running process's live objects by type, and their growth",
	  histo_command },
	{ "options", "list what pgc_init and PAGEGC_OPTIONS accept", options_command },
	{ "path", "show what keeps a running process's objects of one type alive", path_command },
	{ "profile", "write where a running process allocates, for pprof", profile_command },
	{ "run", "run a program that uses libgc on pagegc", run_command },
	{ "stat", "show a running process's heap and pauses, as jstat does", stat_command },
};

static void print_usage(FILE *to)
{
	fputs("usage: pagegc COMMAND [ARGUMENTS]\n\n", to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-15s%s\n", commands[i].name, commands[i].summary);
}

static int finish(int status)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		err(EXIT_FAILURE, "cannot write");
	return status;
}

int main(int argc, char **argv)
{
	static char name[32];
	const char *word = argc > 1 ? argv[1] : "";

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcasecmp(word, commands[i].name)) {
			snprintf(name, sizeof(name), "pagegc %s", commands[i].name);
			program_invocation_short_name = name;
			return finish(commands[i].run(argc - 1, argv + 1));
		}
	if (!strcmp(word, "--version")) {
		puts("pagegc " PAGEGC_VERSION);
		return 0;
	}
	if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcasecmp(word, "help")) {
		print_usage(stdout);
		return 0;
	}
	if (argc > 1)
		fprintf(stderr, "pagegc: there is no command \"%s\"\n", word);
	print_usage(stderr);
	return EXIT_USAGE;
}
