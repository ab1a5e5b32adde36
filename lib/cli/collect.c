// SPDX-License-Identifier: MIT
/* pagegc collect: a full collection in a running process. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/reply.h"

#include <stdlib.h>

static const char usage[] =
	"usage: pagegc collect PID\n"
	"\n"
	"Runs a full collection in the process, as pgc_collect does, and gives free memory back\n"
	"to the system. The program is paused meanwhile.";

int collect_command(int argc, char **argv)
{
	struct collect_reply figures;

	expect_words(argc, argv, 1, "one PID is needed", usage);

	struct process process = process_open(argv[optind]);
	struct reply reply = ask_for_reply(&process, &(struct query){ .kind = QUERY_COLLECT });

	reply_take(&reply, &figures, sizeof(figures));
	free(reply.bytes);
	printf("Collected in %.1f ms: %.1f MiB in use, from %.1f MiB\n",
	       (double)figures.ns / NS_PER_MS, (double)figures.used_after / MIB,
	       (double)figures.used_before / MIB);
	return EXIT_SUCCESS;
}
