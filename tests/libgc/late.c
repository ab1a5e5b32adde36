// SPDX-License-Identifier: MIT
/* late LIBRARY: loads libgc by dlopen when a thread runs already, as a host of plugins would. */
#include "libgc/check.h"

#include <pthread.h>

enum { LENGTH = 1000 };

struct cell {
	struct cell *next;
	long value;
};

static void *library;
static pthread_barrier_t loaded;

static void *symbol(const char *name)
{
	void *found = dlsym(library, name);

	CHECK(found);
	return found;
}

#define CALL(type, name, ...) ((type(*)())symbol(name))(__VA_ARGS__)

static void build_and_check(void)
{
	for (int round = 0; round < 5; round++) {
		struct cell *list = NULL;

		for (long i = 0; i < LENGTH; i++) {
			struct cell *cell = CALL(void *, "GC_malloc", (size_t)1000);

			*cell = (struct cell){ list, i };
			list = cell;
			if (i == LENGTH / 2)
				CALL(void, "GC_gcollect");
		}
		for (long i = LENGTH; i--; list = list->next)
			CHECK(list->value == i);
	}
}

static void *join_in(void *unused)
{
	void *stack_base;

	pthread_barrier_wait(&loaded);
	CHECK(CALL(int, "GC_get_stack_base", &stack_base) == 0);
	CHECK(CALL(int, "GC_register_my_thread", &stack_base) == 0);
	build_and_check();
	CHECK(CALL(int, "GC_unregister_my_thread") == 0);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK(argc == 2 && !dlsym(RTLD_DEFAULT, "GC_malloc"));
	CHECK(pthread_barrier_init(&loaded, NULL, 2) == 0);
	CHECK(pthread_create(&thread, NULL, join_in, NULL) == 0);
	library = dlopen("libgc.so.1", RTLD_NOW | RTLD_LOCAL);
	CHECK(library && !strcmp(loaded_library(), argv[1]));
	CALL(void, "GC_init");
	CALL(void, "GC_allow_register_threads");
	pthread_barrier_wait(&loaded);
	build_and_check();
	CHECK(pthread_join(thread, NULL) == 0);
	return 0;
}
