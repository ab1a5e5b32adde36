// SPDX-License-Identifier: MIT
#include "os/proc.h"

#include "os/system_call.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Passes on the start of each line, until `visit` returns false. Returns false after an error. */
static bool each_line(const char *path, bool (*visit)(const char *line, void *argument),
		      void *argument)
{
	/* Past the interposers, and no cancellation points. */
	long file = os_system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0, 0, 0);
	char text[2048] = "", line[96];
	bool goes_on = file >= 0;
	long length = -1;
	size_t used = 0;

	while (goes_on &&
	       (length = os_system_call(SYS_read, file, (long)text, sizeof(text), 0, 0, 0)) > 0)
		for (const char *c = text; goes_on && c < text + length; c++)
			if (*c == '\n') {
				line[used] = '\0';
				used = 0;
				goes_on = visit(line, argument);
			} else if (used < sizeof(line) - 1) {
				line[used++] = *c;
			}
	if (file >= 0)
		os_system_call(SYS_close, file, 0, 0, 0, 0, 0);
	return length >= 0;
}

struct mapping_walk {
	bool (*visit)(const struct mapping *mapping, void *argument);
	void *argument;
};

/* "start-end rwxp offset major:minor inode path" */
static bool parse_mapping(const char *line, void *argument)
{
	const struct mapping_walk *walk = argument;
	struct mapping mapping;
	char *rest;

	mapping.range.start = strtoul(line, &rest, 16);
	mapping.range.end = strtoul(rest + 1, &rest, 16);
	mapping.protection = (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) |
			     (rest[3] == 'x' ? PROT_EXEC : 0);
	mapping.is_shared = rest[4] != 'p';
	mapping.has_file = !strstr(rest, " 00:00 0 ");
	return walk->visit(&mapping, walk->argument);
}

bool os_each_mapping(bool (*visit)(const struct mapping *mapping, void *argument), void *argument)
{
	/* /proc/self/maps is empty once the main thread has ended. */
	return each_line("/proc/thread-self/maps", parse_mapping,
			 &(struct mapping_walk){ visit, argument });
}

static bool find_end(const struct mapping *mapping, void *argument)
{
	struct range *rest = argument;

	if (mapping->range.end > rest->start)
		rest->end = mapping->range.end;
	return mapping->range.end <= rest->start;
}

uintptr_t os_mapping_end(uintptr_t address)
{
	struct range rest = { address, UINTPTR_MAX };

	os_each_mapping(find_end, &rest);
	return rest.end;
}

static bool find_pinned(const char *line, void *may_have_some)
{
	if (strncmp(line, "VmPin:", 6) != 0)
		return true;
	*(bool *)may_have_some = strtoul(line + 6, NULL, 10);
	return false;
}

bool os_counts_pinned_pages(void)
{
	bool may_have_some = true;

	each_line("/proc/thread-self/status", find_pinned, &may_have_some);
	return may_have_some;
}
