// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: collector=serial
/*
 * A join may call the program's own free, which may use objects, and so must not run in a pause.
 * glibc starts no thread meanwhile, so only a collector without threads would pause then.
 */
#include "ordinary.h"

#include <pagegc/roots.h>
#include <stdatomic.h>
#include <unistd.h>

void __libc_free(void *block);

static __thread volatile bool is_joining;
static atomic_long steps, wrong;
static atomic_bool has_joined;

void free(void *block)
{
	if (is_joining)
		for (double end = seconds() + 0.03; seconds() < end;)
			steps++;
	__libc_free(block);
}

static void watch_steps(pgc_scan *scan, void *unused)
{
	long before = steps;

	(void)scan, (void)unused;
	for (double end = seconds() + 0.005; seconds() < end;)
		;
	wrong += steps != before;
}

static void *do_nothing(void *unused)
{
	return unused;
}

/* glibc keeps nothing of a thread that had the caller's stack. */
static void *start_and_join(void *unused)
{
	enum { SIZE = 1 << 20 };
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, aligned_alloc(4096, SIZE), SIZE);
	pthread_create(&thread, &attributes, do_nothing, NULL);
	is_joining = true;
	pthread_join(thread, NULL);
	is_joining = false;
	has_joined = true;
	return unused;
}

int main(void)
{
	pthread_t thread;

	start();
	pgc_scanner_add(watch_steps, NULL);
	pthread_create(&thread, NULL, start_and_join, NULL);
	do {
		usleep(1000);
		collect();
	} while (!has_joined);
	pthread_join(thread, NULL);
	return report(wrong + !steps);
}
