// SPDX-License-Identifier: MIT
/*
 * pagegc compare: one run for reference, an audited run of each contender, which also finds those
 * that cannot take part, and then the timed rounds.
 */
#include "cli/compare.h"

#include "barrier/core.h"
#include "base/options.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "os/new_file.h"

#include <ctype.h>
#include <err.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEPARATORS ", \t\n"

enum { DEFAULT_RUNS = 6, MAX_RUNS = 1000, MAX_NAMES = 32 };

static const char usage[] =
	"usage: pagegc compare [OPTIONS] -- COMMAND [ARGUMENTS]\n"
	"\n"
	"Runs a program that uses pagegc or libgc under each barrier, and shows what each costs.\n"
	"\n"
	"  --barriers A,B    only these; plugin:PATH is a plug-in (default: all that work here)\n"
	"  --collectors A,B  each barrier under each of these (default: the program's own)\n"
	"  --runs N          timed runs of each (default: 6)\n"
	"  --json FILE       also write every run's figures; - is the standard output\n"
	"  --chart FILE      also draw the times, as SVG\n"
	"  --ignore-output   for a program whose output varies: compare only exit statuses\n"
	"  --ignore-audit    time a barrier although pointers changed without PGC_STORE";

struct names {
	size_t count;
	const char *shown[MAX_NAMES], *settings[MAX_NAMES];
};

static struct comparison comparison = { .runs = DEFAULT_RUNS };
static struct names barriers, collectors;
static bool ignores_audit;
static const char *json_path, *chart_path;

/* With a whole path, since the command may change its directory. */
static const char *plugin_setting(const char *path)
{
	const char *whole = realpath(path + strspn(path, " \t"), NULL);

	if (!whole)
		err(EXIT_USAGE, "cannot find the plug-in \"%s\"", path);
	return text_of("plugin:%s", strchr(whole, ',') ? path : whole);
}

static void add_name(struct names *names, const char *key, char *name)
{
	static struct options scratch;
	const char *setting = plugin_path(name) ? plugin_setting(plugin_path(name)) : name;

	if (options_parse(&scratch, text_of("%s=%s", key, setting)) != 0)
		errx(EXIT_USAGE, "%s", last_failure());
	for (char *letter = name; *letter && *letter != ':'; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	for (size_t i = 0; i < names->count; i++)
		if (!strcmp(names->settings[i], setting))
			return;
	if (names->count == MAX_NAMES)
		errx(EXIT_USAGE, "--%ss takes %d names at most", key, MAX_NAMES);
	names->shown[names->count] = name;
	names->settings[names->count++] = setting;
}

/* Commas or spaces part the names. Only a comma ends a plug-in's path. */
static void add_names(struct names *names, const char *key, const char *list)
{
	while (*(list += strspn(list, SEPARATORS))) {
		size_t length = strcspn(list, plugin_path(list) ? "," : SEPARATORS);

		while (isspace((unsigned char)list[length - 1]))
			length--;
		add_name(names, key, text_of("%.*s", (int)length, list));
		list += length;
	}
}

/* Before a "--", a list that was typed with spaces and no quotes goes on in the next words. */
static void read_list(struct names *names, const char *key, char **argv)
{
	char **end = argv + optind;

	while (*end && strcmp(*end, "--") != 0)
		end++;
	add_names(names, key, optarg);
	while (*end && *argv[optind] != '-')
		add_names(names, key, argv[optind++]);
	if (!names->count)
		errx(EXIT_USAGE, "--%ss needs at least one name", key);
}

static bool is_stdout(const char *path)
{
	return path && !strcmp(path, "-");
}

/* Now, and not after all the runs. */
static const char *checked_path(const char *path)
{
	if (!is_stdout(path) && new_file_check(path) != 0)
		errx(EXIT_FAILURE, "%s", last_failure());
	return path;
}

static void read_arguments(int argc, char **argv)
{
	static const struct option known[] = {
		{ "barriers", required_argument, NULL, 'b' },
		{ "collectors", required_argument, NULL, 'c' },
		{ "runs", required_argument, NULL, 'n' },
		{ "json", required_argument, NULL, 'j' },
		{ "chart", required_argument, NULL, 's' },
		{ "ignore-output", no_argument, NULL, 'i' },
		{ "ignore-audit", no_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static struct options scratch;

	for (int option; (option = next_option(argc, argv, "+h", known, usage)) != -1;) {
		if (option == 'b')
			read_list(&barriers, "barrier", argv);
		else if (option == 'c')
			read_list(&collectors, "collector", argv);
		else if (option == 'n')
			comparison.runs = parse_count("--runs", optarg);
		else if (option == 'j')
			json_path = checked_path(optarg);
		else if (option == 's')
			chart_path = checked_path(optarg);
		else if (option == 'a')
			ignores_audit = true;
		else
			comparison.ignores_output = true;
	}
	comparison.command = argv + optind;
	if (!*comparison.command)
		errx(EXIT_USAGE, "no command to run\n%s", usage);
	if (comparison.runs > MAX_RUNS)
		errx(EXIT_USAGE, "--runs must be %d at most", MAX_RUNS);
	if (json_path && chart_path && !strcmp(json_path, chart_path))
		errx(EXIT_USAGE, "--json and --chart need different files");
	if (options_parse(&scratch, getenv("PAGEGC_OPTIONS")) != 0)
		errx(EXIT_USAGE, "PAGEGC_OPTIONS: %s", last_failure());
}

static void list_contenders(void)
{
	bool are_named = barriers.count;

	for (size_t i = 0; !are_named && pgc_barrier_list(i); i++)
		add_names(&barriers, "barrier", pgc_barrier_list(i));
	comparison.count = barriers.count * max_size(collectors.count, 1);
	comparison.contenders = calloc(comparison.count, sizeof(struct contender));

	struct run *runs = calloc(comparison.count * comparison.runs, sizeof(*runs));

	if (!comparison.contenders || !runs)
		err(EXIT_FAILURE, NULL);
	for (size_t i = 0; i < comparison.count; i++)
		comparison.contenders[i] = (struct contender){
			.barrier = barriers.shown[i % barriers.count],
			.setting = barriers.settings[i % barriers.count],
			.collector = collectors.settings[i / barriers.count],
			.timed = runs + i * comparison.runs,
		};
}

static const char *settings_of(const char *barrier, const char *collector)
{
	return text_of("barrier=%s%s%s", barrier, collector ? ",collector=" : "", collector ?: "");
}

static const char *ending_of(const struct run *run)
{
	const char *how = WIFSIGNALED(run->status) ?
				  text_of("was killed (%s)", strsignal(WTERMSIG(run->status))) :
				  text_of("exited with status %d", WEXITSTATUS(run->status));

	return *run->last_words ?
		       text_of("%s, after \"%s\"", how, clean_text(run->last_words, false)) :
		       how;
}

/* Only a run can tell what a script starts. A native program is not given libgc as well. */
static struct run run_reference(void)
{
	const char *settings = settings_of("auto", collectors.settings[0]);
	const char *name = clean_text(comparison.command[0], false);

	warnx("a first run, for reference");

	struct run run = run_once(&comparison, settings);

	if (!run.totals.heaps && !run.totals.refusals && !WIFSIGNALED(run.status)) {
		warnx("it did not start pagegc; trying it as a program for libgc");
		comparison.is_for_libgc = true;
		run = run_once(&comparison, settings);
	}
	if (!run.totals.heaps && run.totals.refusals)
		errx(EXIT_FAILURE, "%s cannot start its heap: %s", name,
		     clean_text(run.totals.reason, false));
	if (run.status)
		errx(EXIT_FAILURE, "nothing to compare: %s %s", name, ending_of(&run));
	if (!run.totals.heaps)
		errx(EXIT_FAILURE,
		     "%s does not use pagegc: it called neither pgc_init nor a shared libgc. Or its "
		     "pagegc is of another version, or it runs as another user or without our environment",
		     name);
	runs_keep_reference();
	return run;
}

static void judge(struct contender *contender, const struct run *run, const struct run *reference)
{
	const struct totals *totals = &run->totals;
	bool has_known_name =
		!plugin_path(contender->setting) && strcmp(contender->setting, "auto") != 0;

	if (totals->refusals > reference->totals.refusals) {
		contender->left_out = totals->reason;
	} else if (run->status) {
		contender->left_out = text_of("the program %s", ending_of(run));
		contender->disagrees = true;
	} else if (!totals->heaps ||
		   (has_known_name && strcmp(totals->barrier, contender->setting) != 0)) {
		contender->left_out =
			"the program did not use it; does it set PAGEGC_OPTIONS itself?";
	} else if (run->differing_line && !contender->disagrees) {
		contender->remark =
			text_of("the output differs from the first run's, from line %zu on",
				run->differing_line);
		contender->disagrees = true;
	}
}

/* The audit scans the cards that a missing PGC_STORE leaves out. A timed run would not. */
static void audit(struct contender *contender, const struct run *reference)
{
	const char *settings = settings_of(contender->setting, contender->collector);
	const struct totals *totals = &contender->audited.totals;

	contender->audited = run_once(&comparison, text_of("%s,audit=1", settings));
	judge(contender, &contender->audited, reference);
	if (!contender->left_out && totals->usage.cards_missed)
		*(ignores_audit ? &contender->remark : &contender->left_out) = text_of(
			"pointers changed in %zu cards with no mark, so objects could be lost; "
			"audit=1 shows where a PGC_STORE is missing",
			(size_t)totals->usage.cards_missed);
	if (contender->left_out)
		return;
	if (!contender->remark && contender->collector &&
	    strcmp(contender->collector, totals->collector) != 0)
		contender->remark =
			text_of("the program ran on the collector %s", totals->collector);
	contender->ns_per_fault = measure_fault_ns(contender->setting);
}

/* Each second round mirrors the one before, which cancels a drift. Each pair starts one further. */
static void run_round(int round, const struct run *reference)
{
	struct contender *order[MAX_NAMES * MAX_NAMES];
	size_t count = 0;

	for (size_t i = 0; i < comparison.count; i++)
		if (!comparison.contenders[i].left_out)
			order[count++] = &comparison.contenders[i];
	for (size_t i = 0; i < count; i++) {
		struct contender *next =
			order[(round / 2 + (round % 2 ? count - 1 - i : i)) % count];

		warnx("round %d of %d: %s", round + 1, comparison.runs, contender_name(next));
		next->timed[round] =
			run_once(&comparison, settings_of(next->setting, next->collector));
		judge(next, &next->timed[round], reference);
	}
}

/* An earlier result stays until the new one is whole. Unlike a dump, it is not private. */
static FILE *open_result(struct new_file *file, const char *path)
{
	mode_t mask = umask(0);

	umask(mask);
	signal(SIGXFSZ, SIG_IGN);
	if (new_file_open(file, path) != 0)
		return NULL;
	if (file->path)
		fchmod(file->descriptor.number, DEFFILEMODE & ~mask);
	return fdopen(dup(file->descriptor.number), "w");
}

static void write_file(const char *path, void (*print)(FILE *to, const struct comparison *))
{
	if (is_stdout(path))
		print(stdout, &comparison);
	if (!path || is_stdout(path))
		return;

	struct new_file file;
	FILE *to = open_result(&file, path);

	if (!to)
		err(EXIT_FAILURE, "cannot write %s", path);
	print(to, &comparison);

	bool is_whole = !ferror(to) && fclose(to) == 0 && new_file_commit(&file) == 0;

	new_file_close(&file);
	if (!is_whole)
		err(EXIT_FAILURE, "cannot write %s", path);
}

static int conclude(void)
{
	bool has_figures = false, disagrees = false;

	for (size_t i = 0; i < comparison.count; i++) {
		has_figures |= !comparison.contenders[i].left_out;
		disagrees |= comparison.contenders[i].disagrees;
	}
	if (fflush(stdout) != 0 || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the standard output");
	if (disagrees)
		errx(EXIT_FAILURE, "the runs disagree%s",
		     comparison.ignores_output ?
			     "" :
			     "; if the output varies by itself, use --ignore-output");
	if (!has_figures)
		errx(EXIT_FAILURE, "every barrier was left out");
	return 0;
}

int compare_command(int argc, char **argv)
{
	read_arguments(argc, argv);
	/* For clean_text: JSON and SVG are in UTF-8, whatever the user's locale. */
	setlocale(LC_CTYPE, "C.UTF-8");
	list_contenders();
	runs_prepare();

	struct run reference = run_reference();

	for (size_t i = 0; i < comparison.count; i++) {
		warnx("audited run %zu of %zu: %s", i + 1, comparison.count,
		      contender_name(&comparison.contenders[i]));
		audit(&comparison.contenders[i], &reference);
	}
	for (int round = 0; round < comparison.runs; round++)
		run_round(round, &reference);
	compare_print_table(is_stdout(json_path) || is_stdout(chart_path) ? stderr : stdout,
			    &comparison);
	write_file(json_path, compare_print_json);
	write_file(chart_path, compare_print_chart);
	return conclude();
}
