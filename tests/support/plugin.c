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

#define PATH_FORMAT BUILD_DIR "/tests/plugins/%s.so"

static struct plugin load(const char *path)
{
	void *handle = dlopen(path, RTLD_NOW);

	CHECK(handle);
	return (struct plugin){ handle, dlsym(handle, "static_slot"), dlsym(handle, "local_slot") };
}

struct plugin load_plugin(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PATH_FORMAT, name);
	return load(path);
}

struct plugin load_plugin_copy(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PATH_FORMAT, name);

	/* The copy stays open, so that no later one has the same name. */
	int original = open(path, O_RDONLY), copy = memfd_create(name, 0);

	CHECK(sendfile(copy, original, NULL, INT_MAX) > 0);
	close(original);
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", copy);
	return load(path);
}
