// SPDX-License-Identifier: MIT
/* pagegc path: why a running process's objects of one type are alive. */
#include "cli/path.h"

#include "cli/arguments.h"
#include "cli/commands.h"

#include <ctype.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PATHS = 3, MAX_SUGGESTIONS = 5 };

static const char usage[] =
	"usage: pagegc path [-n COUNT] PID TYPE\n"
	"\n"
	"Shows why a running process's objects of one type are alive: the roots that hold most\n"
	"of them, and the commonest paths from each. The program is paused only for a fork.\n"
	"\n"
	"  TYPE               a name that `pagegc histo` prints. For (bytes:112), bytes:112 will\n"
	"                     do, and bytes stands for all sizes.\n"
	"  -n, --paths COUNT  how many roots, and paths from each, to print (3)";

/* Undoes the escapes of print_name. */
static void copy_name(struct query *query, const char *name)
{
	for (size_t length = 0; *name; length++) {
		if (length == sizeof(query->text) - 1)
			errx(EXIT_USAGE, "TYPE may have %zu bytes at most", length);
		if (name[0] == '\\' && name[1] == 'x' && isxdigit((unsigned char)name[2]) &&
		    isxdigit((unsigned char)name[3])) {
			query->text[length] =
				(char)strtol((char[]){ name[2], name[3], 0 }, NULL, 16);
			name += strlen("\\xNN");
		} else {
			query->text[length] = *name++;
		}
	}
}

static __attribute__((noreturn)) void refuse_type(const struct process *process,
						  const struct named_rows *rows, const char *type)
{
	size_t suggestions = 0;

	warnx("process %d has no live object of the type \"%s\"; `pagegc histo %d` lists its types",
	      process->id, type, process->id);
	for (size_t i = 0; i < rows->count && suggestions < MAX_SUGGESTIONS; i++) {
		const char *name = rows->items[i].name;

		if (*type && *name && (strcasestr(name, type) || strcasestr(type, name)))
			fprintf(stderr, "%s  %s\n", suggestions++ ? "" : "Similar names:\n", name);
	}
	exit(EXIT_FAILURE);
}

int path_command(int argc, char **argv)
{
	static const struct option options[] = { { "paths", required_argument, NULL, 'n' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct query query = { .kind = QUERY_PATHS };
	size_t most = DEFAULT_PATHS;

	while (next_option(argc, argv, "n:h", options, usage) != -1)
		most = parse_count("COUNT", optarg);
	if (argc - optind != 2)
		errx(EXIT_USAGE, "a PID and a TYPE are needed; quote a TYPE that has spaces\n%s",
		     usage);
	copy_name(&query, argv[optind + 1]);

	struct process process = process_open(argv[optind]);
	struct reply reply = ask_for_reply(&process, &query);
	struct paths paths = paths_read(&reply);

	free(reply.bytes);
	if (paths.sought_row == NO_ROW)
		refuse_type(&process, &paths.rows, argv[optind + 1]);
	paths_print(&paths, most);
	paths_free(&paths);
	return EXIT_SUCCESS;
}
