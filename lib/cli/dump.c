// SPDX-License-Identifier: MIT
/* pagegc dump: a heap dump of a running process. The command writes the file, as its own user. */
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/save.h"
#include "os/os.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
	"usage: pagegc dump PID FILE\n"
	"\n"
	"Writes the live objects of the process in the HPROF format, for VisualVM and other heap\n"
	"analysers. The program goes on meanwhile. A FILE of - is the standard output.";

int dump_command(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
			return puts(usage) < 0;
		else if (argv[i][0] == '-' && argv[i][1])
			errx(EXIT_USAGE, "there is no option %s\n%s", argv[i], usage);
	if (argc != 3)
		errx(EXIT_USAGE, "a PID and a FILE are needed\n%s", usage);

	struct process process = process_open(argv[1]);
	FILE *file = save_begin(argv[2]);
	uint64_t began = os_now_ns();

	ask(&process, &(struct query){ .kind = QUERY_DUMP }, file);
	if (save_end(file))
		printf("Wrote %.1f MiB to %s in %.1f s\n", (double)ftello(file) / MIB, argv[2],
		       (double)(os_now_ns() - began) / NS_PER_SECOND);
	return EXIT_SUCCESS;
}
