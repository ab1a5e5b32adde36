// SPDX-License-Identifier: MIT
/* Back ends in shared objects: loading them, and refusing those that cannot be right. */
#include "barrier/core.h"
#include "os/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

enum { MAX_NAME = 15 };

static const char *fault_of_name(const char *name)
{
	static const char letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

	if (!name || !*name || strlen(name) > MAX_NAME || name[strspn(name, letters)])
		return "its name must be 1 to 15 letters, digits, '-' and '_'";
	for (size_t i = 0; pgc_barrier_list(i); i++)
		if (!strcasecmp(name, pgc_barrier_list(i)))
			return "its name is that of a built-in barrier";
	return NULL;
}

static const char *fault_of(const struct pgc_backend *backend)
{
	const unsigned int known = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES |
				   PGC_BARRIER_SYSTEM_CALLS | PGC_BARRIER_CONCURRENT;
	bool sees_plain_stores = backend->capabilities & PGC_BARRIER_PLAIN_STORES;

	if (!backend->harvest)
		return "it has no harvest";
	if (backend->reads || backend->capabilities & ~known)
		return "it declares a read barrier, or an unknown capability";
	if (sees_plain_stores == !!backend->stored)
		return "it needs either PGC_BARRIER_PLAIN_STORES or a call stored, and not both";
	if (backend->capabilities & PGC_BARRIER_SYSTEM_CALLS && !sees_plain_stores)
		return "PGC_BARRIER_SYSTEM_CALLS needs PGC_BARRIER_PLAIN_STORES";
	if (backend->fault_cost &&
	    !(sees_plain_stores && backend->capabilities & PGC_BARRIER_SELECTIVE))
		return "a fault_cost needs PGC_BARRIER_SELECTIVE and PGC_BARRIER_PLAIN_STORES";
	if (backend->fault_cost && backend->resume)
		return "with a fault_cost, its resume would never be called";
	return fault_of_name(backend->name);
}

static int check_declaration(const struct pgc_backend *backend)
{
	if (!backend)
		return fail(ENOEXEC, "it does not define pgc_plugin");
	if (backend->version != PGC_BACKEND_VERSION)
		return fail(ENOEXEC,
			    "its .version is %u, and this library takes %u: set it to "
			    "PGC_BACKEND_VERSION and build it again",
			    backend->version, PGC_BACKEND_VERSION);
	if (backend->state_size > TIB)
		return fail(ENOEXEC, "its state_size is more than 1 TiB");
	return fault_of(backend) ? fail(ENOEXEC, "%s", fault_of(backend)) : 0;
}

/* It stays loaded: signal handlers and the program's stores may call it at any time. */
static int load(const char *path, const struct pgc_backend **backend)
{
	char file[PATH_MAX];

	/* Its user chooses the working directory. */
	if (getauxval(AT_SECURE) && *path != '/')
		return fail(EPERM, "a privileged program must give an absolute path");
	/* So the loader searches for nothing. */
	if (!realpath(path, file))
		return fail(errno, "%s", strerrordesc_np(errno));

	void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);

	if (!handle)
		return fail(ENOEXEC, "%s", dlerror());
	*backend = dlsym(handle, "pgc_plugin");
	return check_declaration(*backend);
}

const char *plugin_path(const char *name)
{
	static const char prefix[] = "plugin:";

	name += strspn(name, " \t");
	return strncasecmp(name, prefix, strlen(prefix)) ? NULL : name + strlen(prefix);
}

const struct pgc_backend *plugin_load(const char *path)
{
	const struct pgc_backend *backend = NULL;
	void *programs_error = loader_take_error();
	int failed = load(path, &backend), error = errno;

	loader_restore_error(programs_error);
	if (!failed)
		return backend;
	fail(error, "cannot load the barrier plug-in \"%.160s\": %s", path, last_failure());
	return NULL;
}
