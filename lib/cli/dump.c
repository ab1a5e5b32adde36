// SPDX-License-Identifier: MIT
/* pagegc dump: a heap dump of a running process. The command writes the file, as its own user. */
#include "cli/arguments.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/save.h"
#include "os/os.h"

#include <stdlib.h>

static const char usage[] =
	"usage: pagegc dump PID FILE\n"
	"\n"
	"Writes the live objects of the process in the HPROF format, for VisualVM and other heap\n"
	"analysers. The program goes on meanwhile. A FILE of - is the standard output.";

int dump_command(int argc, char **argv)
{
	expect_words(argc, argv, 2, "a PID and a FILE are needed", usage);

	struct process process = process_open(argv[optind]);
	const char *path = argv[optind + 1];
	FILE *file = save_begin(path);
	uint64_t began = os_now_ns();

	ask(&process, &(struct query){ .kind = QUERY_DUMP }, file);
	if (save_end(file))
		printf("Wrote %.1f MiB to %s in %.1f s\n", (double)ftello(file) / MIB, path,
		       (double)(os_now_ns() - began) / NS_PER_SECOND);
	return EXIT_SUCCESS;
}
