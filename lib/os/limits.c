// SPDX-License-Identifier: MIT
#include "os/limits.h"
#include "os/os.h"

#include <limits.h>
#include <stdio.h>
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
	long long number = 0;

	if (!file)
		return SIZE_MAX;

	int count = fscanf(file, second ? "%*s %lld" : "%lld", &number);

	fclose(file);
	return count == 1 && number > 0 ? (size_t)number : SIZE_MAX;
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
			    const char *group)
{
	char folder[PATH_MAX];

	for (const char *end = strchr(group, '\0'); end; end = memrchr(group, '/', end - group)) {
		snprintf(folder, sizeof(folder), "%s/sys/fs/cgroup/%s%.*s", root, controllers,
			 (int)(end - group), group);
		apply_group(limits, folder, controllers);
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
		char *rest = line;

		strsep(&rest, ":");

		const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");

		/* The top folder would be read twice for "/". */
		if (group)
			apply_hierarchy(limits, root, controllers, strcmp(group, "/") ? group : "");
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
