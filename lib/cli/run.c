// SPDX-License-Identifier: MIT
/* pagegc run: becomes a program for libgc, with our library in its place. */
#include "base/options.h"
#include "cli/commands.h"
#include "collector/collectors.h"
#include "policy/sizing.h"

#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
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
	"  pagegc run --heap-max 1g --log=stderr --verify -- guile script.scm\n";

static __attribute__((noreturn, format(printf, 2, 3))) void quit(int status, const char *format,
								 ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("pagegc run: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	exit(status);
}

/* With the separator only if both have text: an empty entry of a path is the current directory. */
static char *join(const char *first, const char *separator, const char *second)
{
	char *joined;

	first = first ?: "";
	second = second ?: "";
	if (asprintf(&joined, "%s%s%s", first, *first && *second ? separator : "", second) < 0)
		quit(EXIT_OWN_FAILURE, "%s", strerror(errno));
	return joined;
}

static void set_joined(const char *name, const char *first, const char *separator,
		       const char *second)
{
	char *value = join(first, separator, second);

	if (setenv(name, value, 1) != 0)
		quit(EXIT_OWN_FAILURE, "cannot set %s: %s", name, strerror(errno));
	free(value);
}

static bool takes(const char *key, const char *value)
{
	static struct options scratch;
	char *setting = join(key, "=", value);
	bool is_taken = options_parse(&scratch, setting) == 0;

	free(setting);
	return is_taken;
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
		quit(EXIT_USAGE, "%s", last_failure());
	set_joined("PAGEGC_OPTIONS", getenv("PAGEGC_OPTIONS"), ",", setting);
	free(setting);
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
		quit(EXIT_USAGE, "PAGEGC_OPTIONS: %s", last_failure());
	while (words < end && (*end || **words == '-' || strchr(*words, '=')))
		words += add_setting(words, end);

	struct limits limits = limits_read("");

	/* Sizes that contradict each other do so under any collector. */
	if (sizing_choose(&serial_collector, &limits) != 0)
		quit(EXIT_USAGE, "%s", last_failure());
	return *end ? end + 1 : words;
}

/* Beside this program in a build, and under its prefix once installed. */
static void find_library(char folder[PATH_MAX])
{
	static const char *const places[] = { "pagegc-libgc/" LIBRARY, "../lib/pagegc/" LIBRARY };
	char own[PATH_MAX];

	if (!realpath("/proc/self/exe", own))
		quit(EXIT_OWN_FAILURE, "cannot find its own file: %s", strerror(errno));
	dirname(own);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char *path = join(own, "/", places[i]);
		bool is_found = access(path, R_OK) == 0 && realpath(dirname(path), folder);

		free(path);
		if (is_found)
			return;
	}
	quit(EXIT_OWN_FAILURE, "cannot read %s/%s or %s/%s", own, places[1], own, places[0]);
}

/*
 * The loader searches a program's DT_RPATH before LD_LIBRARY_PATH, but searches nothing for a name
 * that a preloaded library has. LD_PRELOAD cannot hold a space, so then it gets the alias, which
 * the loader finds through LD_LIBRARY_PATH.
 */
static void direct_loader(const char *folder)
{
	const char *special = strpbrk(folder, ":;$");
	char *library =
		strchr(folder, ' ') ? join(LIBRARY_ALIAS, "", "") : join(folder, "/", LIBRARY);

	if (special)
		quit(EXIT_OWN_FAILURE,
		     "the dynamic loader gives '%c' a meaning of its own, so it cannot use %s; "
		     "install pagegc under another prefix",
		     *special, folder);
	set_joined("LD_LIBRARY_PATH", folder, ":", getenv("LD_LIBRARY_PATH"));
	/* Last, because a sanitizer's library insists on being first. */
	set_joined("LD_PRELOAD", getenv("LD_PRELOAD"), ":", library);
	free(library);
}

int run_command(int argc, char **argv)
{
	char folder[PATH_MAX];

	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
		fputs(usage, stdout);
		return 0;
	}

	char **command = read_options(argv + 1);

	if (!*command) {
		fprintf(stderr, "pagegc run: no command to run\n%s", usage);
		return EXIT_USAGE;
	}
	find_library(folder);
	direct_loader(folder);
	execvp(command[0], command);
	quit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", command[0],
	     strerror(errno));
}
