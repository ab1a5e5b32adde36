// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving after-libc
/* A key's destructor sets the only pointer for each later round, and another thread collects. */
#include "texts.h"

#include <limits.h>

static pthread_key_t collects, key;
static int rounds;
static long wrong;

static void *overwrite(void *unused)
{
	overwrite_garbage();
	return unused;
}

static void collect_elsewhere(void *value)
{
	pthread_t thread;

	wipe_stack();
	if (pthread_create(&thread, NULL, overwrite, NULL) || pthread_join(thread, NULL))
		abort();
	pthread_setspecific(collects, value);
}

/* One value lasts for two rounds. */
static void check_and_set(void *text)
{
	if (rounds != 2)
		pgc_thread_attach();
	wrong += check_text("key", text, "value");
	if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
		pthread_setspecific(key, rounds == 3 ? text : new_lone_text("value"));
}

static void *run(void *unused)
{
	pthread_setspecific(collects, &collects);
	pthread_setspecific(key, new_lone_text("value"));
	return unused;
}

int main(void)
{
	pthread_t thread;

	start();
	pthread_key_create(&collects, collect_elsewhere);
	pthread_key_create(&key, check_and_set);
	if (pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL))
		return 2;
	return report(wrong + (rounds != PTHREAD_DESTRUCTOR_ITERATIONS));
}
