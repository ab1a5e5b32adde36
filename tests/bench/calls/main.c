// SPDX-License-Identifier: MIT
/* `calls GROUP SCALE` runs a group, and prints its peak memory in KiB. `calls` lists the groups. */
#include "calls.h"

#include <string.h>

size_t scale;

void fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
	exit(1);
}

/* getrusage would count the parent's memory from before the exec. */
static size_t peak_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	CHECK(status);
	do
		CHECK(fgets(line, sizeof(line), status));
	while (strncmp(line, "VmHWM:", 6) != 0);
	fclose(status);
	return strtoul(line + 6, NULL, 10);
}

int main(int argc, char **argv)
{
	const struct group *lists[] = { allocation_groups, tracing_groups, runtime_groups, NULL };

	scale = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	for (const struct group **list = lists; *list; list++)
		for (const struct group *group = *list; group->name; group++) {
			if (argc == 1)
				puts(group->name);
			if (!scale || strcmp(argv[1], group->name) != 0)
				continue;
			GC_INIT();
			group->run();
			printf("%zu\n", peak_kib());
			return 0;
		}
	if (argc > 1)
		fprintf(stderr, "usage: %s [GROUP SCALE]\n", argv[0]);
	return argc > 1 ? 2 : 0;
}
