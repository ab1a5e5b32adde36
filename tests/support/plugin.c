// SPDX-License-Identifier: MIT
#include "support/plugin.h"

#include "support/child.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* A child without privilege is in BUILD_DIR, but may have no right to the way there. */
static void find_plugin(char *path, const char *name)
{
	snprintf(path, PATH_MAX, "%s/tests/plugins/%s.so",
		 access(BUILD_DIR, X_OK) ? "." : BUILD_DIR, name);
}

static struct plugin load(const char *path)
{
	void *handle = dlopen(path, RTLD_NOW);

	CHECK(handle);
	return (struct plugin){ handle, dlsym(handle, "static_slot"), dlsym(handle, "local_slot") };
}

struct plugin load_plugin(const char *name)
{
	char path[PATH_MAX];

	find_plugin(path, name);
	return load(path);
}

struct plugin load_plugin_copy(const char *name)
{
	char path[PATH_MAX];

	find_plugin(path, name);

	/* The copy stays open, so that no later one has the same name. */
	int original = open(path, O_RDONLY), copy = memfd_create(name, 0);

	CHECK(sendfile(copy, original, NULL, INT_MAX) > 0);
	close(original);
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", copy);
	return load(path);
}
