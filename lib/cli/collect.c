// SPDX-License-Identifier: MIT
/* pagegc collect: a full collection in a running process. */
#include "cli/ask.h"
#include "cli/commands.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
	"usage: pagegc collect PID\n"
	"\n"
	"Runs a full collection in the process, as pgc_collect does, and gives free memory back\n"
	"to the system. The program is paused meanwhile.";

int collect_command(int argc, char **argv)
{
	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
		return puts(usage) < 0;
	if (argc != 2)
		errx(EXIT_USAGE, "one PID is needed\n%s", usage);

	struct process process = process_open(argv[1]);
	size_t size;
	struct collect_reply *reply =
		ask_for_bytes(&process, &(struct query){ .kind = QUERY_COLLECT }, &size);

	if (size != sizeof(*reply))
		refuse_reply(&process);
	printf("Collected in %.1f ms: %.1f MiB in use, from %.1f MiB\n",
	       (double)reply->ns / NS_PER_MS, (double)reply->used_after / MIB,
	       (double)reply->used_before / MIB);
	free(reply);
	return EXIT_SUCCESS;
}
