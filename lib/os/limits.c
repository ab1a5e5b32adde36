// SPDX-License-Identifier: MIT
#include "os/limits.h"
#include "os/os.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static FILE *open_in(const char *folder, const char *name)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return fopen(path, "re");
}

/* A number of a control file, or SIZE_MAX: "max", -1 and a missing file all mean no limit. */
static size_t read_number(const char *folder, const char *name, bool second)
{
	FILE *file = open_in(folder, name);
	char line[64] = "", *end;

	if (!file)
		return SIZE_MAX;
	if (!fgets(line, sizeof(line), file))
		line[0] = '\0';
	fclose(file);

	const char *text = line + (second ? strcspn(line, " ") : 0);
	long long number = strtoll(text, &end, 10);

	return end == text || number <= 0 ? SIZE_MAX : (size_t)number;
}

static void apply_quota(struct limits *limits, size_t quota, size_t period)
{
	if (quota != SIZE_MAX && period != SIZE_MAX)
		limits->cpus = min_size(limits->cpus, (quota + period - 1) / period);
}

static void apply_memory(struct limits *limits, const char *folder, const char *name)
{
	limits->cgroup_memory = min_size(limits->cgroup_memory, read_number(folder, name, false));
}

/* Version 2 of cgroups names no controllers. Each file that is tried delays start-up. */
static void apply_group(struct limits *limits, const char *folder, const char *controllers)
{
	if (!*controllers) {
		apply_memory(limits, folder, "memory.max");
		apply_memory(limits, folder, "memory.high");
		apply_quota(limits, read_number(folder, "cpu.max", false),
			    read_number(folder, "cpu.max", true));
	}
	if (strstr(controllers, "memory"))
		apply_memory(limits, folder, "memory.limit_in_bytes");
	if (strstr(controllers, "cpu"))
		apply_quota(limits, read_number(folder, "cpu.cfs_quota_us", false),
			    read_number(folder, "cpu.cfs_period_us", false));
}

/* Ancestors limit a group too, and a container may see its own group as the top folder. */
static void apply_hierarchy(struct limits *limits, const char *root, const char *controllers,
			    char *group)
{
	char folder[PATH_MAX];

	for (;;) {
		snprintf(folder, sizeof(folder), "%s/sys/fs/cgroup/%s%s", root, controllers, group);
		apply_group(limits, folder, controllers);

		char *slash = strrchr(group, '/');

		if (!slash)
			return;
		*slash = '\0';
	}
}

static void apply_cgroups(struct limits *limits, const char *root)
{
	FILE *groups = open_in(root, "proc/self/cgroup");
	char line[PATH_MAX];

	if (!groups)
		return;
	/* Lines are "ID:CONTROLLERS:PATH", with no controllers for version 2. */
	while (fgets(line, sizeof(line), groups)) {
		char *group = line;

		line[strcspn(line, "\n")] = '\0';
		strsep(&group, ":");

		const char *controllers = strsep(&group, ":");

		if (!group)
			continue;
		/* Or the top folder would be read twice. */
		if (!strcmp(group, "/"))
			*group = '\0';
		apply_hierarchy(limits, root, controllers, group);
	}
	fclose(groups);
}

struct limits limits_read(const char *root)
{
	struct limits limits = { .ram = sysconf(_SC_PHYS_PAGES) * OS_PAGE_SIZE,
				 .cgroup_memory = SIZE_MAX };
	struct rlimit address_space, data;
	cpu_set_t usable[8]; /* the kernel refuses a set that is smaller than its own */

	/* Private writable mappings count as data. */
	getrlimit(RLIMIT_AS, &address_space);
	getrlimit(RLIMIT_DATA, &data);
	limits.address_space = min_size(address_space.rlim_cur, data.rlim_cur);
	limits.cpus = sched_getaffinity(0, sizeof(usable), usable) == 0 ?
			      CPU_COUNT_S(sizeof(usable), usable) :
			      1;
	apply_cgroups(&limits, root);
	return limits;
}
