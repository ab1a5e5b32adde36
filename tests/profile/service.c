// SPDX-License-Identifier: MIT
/* Allocates in known ways at each line of its input, and then answers with one. */
#include <pagegc.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

static const pgc_type *session;
static void *sessions;

static inline __attribute__((always_inline)) void **new_session(void)
{
	return pgc_new(session); /* the leak */
}

static __attribute__((noinline)) void open_sessions(void)
{
	for (int i = 0; i < COUNT; i++) {
		void **next = new_session();

		*next = sessions;
		sessions = next;
	}
}

static __attribute__((noinline)) void make_garbage(void)
{
	for (int i = 0; i < 3 * COUNT; i++)
		PGC_KEEP_ALIVE(pgc_new_bytes(100));
}

static void *call_plugin(const char *path, const char *name)
{
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		abort();
	((void (*)(void *(*)(size_t)))dlsym(plugin, name))(pgc_new_bytes);
	return plugin;
}

/* The arguments are plug-ins: the first is unloaded, and the second takes its place. */
int main(int argc, char **argv)
{
	if (pgc_init(NULL))
		return 1;
	session = pgc_type_define("session\n\033[2J\"\xff", 40, (size_t[]){ 0 }, 1);
	if (argc == 3) {
		dlclose(call_plugin(argv[1], "first"));
		call_plugin(argv[2], "second");
	}
	for (char line[8];
	     puts("ready") >= 0 && !fflush(stdout) && fgets(line, sizeof(line), stdin);) {
		open_sessions();
		make_garbage();
	}
	return 0;
}
