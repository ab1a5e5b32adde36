// SPDX-License-Identifier: MIT
/* pagegc run: becomes a program for libgc, with our library in its place. So it frees nothing. */
#include "base/options.h"
#include "cli/commands.h"
#include "collector/collectors.h"
#include "cycle/sizing.h"

#include <err.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libgc.so.1"
/* A link to it, under a name that no program's own folders hold. */
#define LIBRARY_ALIAS "libgc-pagegc.so"

/* As env(1) and the shell have them. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static const char usage[] =
	"usage: pagegc run [OPTIONS] -- COMMAND [ARGUMENTS]\n"
	"\n"
	"Runs a program that uses libgc, and those that it starts, on pagegc.\n"
	"OPTIONS are those that \"pagegc options\" lists, and override PAGEGC_OPTIONS:\n"
	"\n"
	"  pagegc run heap-max=1g,log=stderr -- guile script.scm\n"
	"  pagegc run --heap-max 1g --log=stderr --verify -- guile script.scm";

/* With the separator only if both have text: an empty entry of a path is the current directory. */
static char *join(const char *first, const char *separator, const char *second)
{
	char *joined;

	first = first ?: "";
	second = second ?: "";
	if (asprintf(&joined, "%s%s%s", first, *first && *second ? separator : "", second) < 0)
		err(EXIT_OWN_FAILURE, NULL);
	return joined;
}

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1) != 0)
		err(EXIT_OWN_FAILURE, "cannot set %s", name);
}

static bool takes(const char *key, const char *value)
{
	static struct options scratch;

	return options_parse(&scratch, join(key, "=", value)) == 0;
}

/* A path takes any text. */
static bool is_flag(const char *key)
{
	return takes(key, "on") && !takes(key, "any text");
}

/* Adds the setting that starts at the word, and returns how many words it had. */
static int add_setting(char **words, char **end)
{
	const char *key = words[0] + strspn(words[0], "-"), *value = NULL;
	int used = 1;

	if (!strchr(key, '=')) {
		const char *next = words + 1 < end ? words[1] : NULL;

		if (is_flag(key) && !(next && takes(key, next)))
			value = "1";
		else if (next && *next != '-')
			value = words[used++];
	}

	char *setting = join(key, "=", value);

	if (options_parse(&options, setting) != 0)
		errx(EXIT_USAGE, "%s", last_failure());
	set_variable("PAGEGC_OPTIONS", join(getenv("PAGEGC_OPTIONS"), ",", setting));
	return used;
}

/* Returns the command. Without "--" it starts at the first word that is no option. */
static char **read_options(char **words)
{
	char **end = words;

	while (*end && strcmp(*end, "--") != 0)
		end++;
	options_reset(&options);
	if (options_parse(&options, getenv("PAGEGC_OPTIONS")) != 0)
		errx(EXIT_USAGE, "PAGEGC_OPTIONS: %s", last_failure());
	while (words < end && (*end || **words == '-' || strchr(*words, '=')))
		words += add_setting(words, end);

	struct limits limits = limits_read("");

	/* Sizes that contradict each other do so under any collector. */
	if (sizing_choose(&serial_collector, &limits) != 0)
		errx(EXIT_USAGE, "%s", last_failure());
	return *end ? end + 1 : words;
}

/* Beside this program in a build, and under its prefix once installed. */
static const char *find_library(void)
{
	static const char *const places[] = { "pagegc-libgc/" LIBRARY, "../lib/pagegc/" LIBRARY };
	char *own = realpath("/proc/self/exe", NULL);

	if (!own)
		err(EXIT_OWN_FAILURE, "cannot find its own file");
	dirname(own);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char *path = join(own, "/", places[i]);

		if (access(path, R_OK) == 0 && (path = realpath(dirname(path), NULL)))
			return path;
	}
	errx(EXIT_OWN_FAILURE, "cannot read %s/%s or %s/%s", own, places[1], own, places[0]);
}

/*
 * The loader searches a program's DT_RPATH before LD_LIBRARY_PATH, but searches nothing for a name
 * that a preloaded library has. LD_PRELOAD cannot hold a space, so then it gets the alias, which
 * the loader finds through LD_LIBRARY_PATH.
 */
static void direct_loader(const char *folder)
{
	const char *special = strpbrk(folder, ":;$");
	const char *library = strchr(folder, ' ') ? LIBRARY_ALIAS : join(folder, "/", LIBRARY);

	if (special)
		errx(EXIT_OWN_FAILURE,
		     "the dynamic loader gives '%c' a meaning of its own, so it cannot use %s; "
		     "install pagegc under another prefix",
		     *special, folder);
	set_variable("LD_LIBRARY_PATH", join(folder, ":", getenv("LD_LIBRARY_PATH")));
	/* Last, because a sanitizer's library insists on being first. */
	set_variable("LD_PRELOAD", join(getenv("LD_PRELOAD"), ":", library));
}

void execute(char **command)
{
	execvp(command[0], command);
	err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s", command[0]);
}

int run_command(int argc, char **argv)
{
	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
		puts(usage);
		return 0;
	}

	char **command = read_options(argv + 1);

	if (!*command)
		errx(EXIT_USAGE, "no command to run\n%s", usage);
	direct_loader(find_library());
	execute(command);
}
