// SPDX-License-Identifier: MIT
// build: gcc -O2
// build: gcc -O2 -DRESOURCE=RLIMIT_DATA
// on: default moving drop-in barrier=mprotect
/* A program limits itself after the start, fills the heap up to that, and lifts the limit. */
#include "ordinary.h"

#include <errno.h>
#include <sys/resource.h>

#ifndef RESOURCE
#define RESOURCE RLIMIT_AS
#endif

enum { LIMIT_MIB = 256 };

struct link {
	struct link *next;
	long tag;
};

static struct link *volatile list;
static long length;

static void set_limit(rlim_t bytes)
{
	if (setrlimit(RESOURCE, &(struct rlimit){ bytes, RLIM_INFINITY }))
		skip("this needs a process without a hard limit");
}

static void *do_nothing(void *unused)
{
	return unused;
}

/* Returns how many MiB the heap had room for. */
static NOINLINE long fill(size_t size, long most_mib)
{
	size_t taken = 0;

	for (struct link *link; (long)(taken >> 20) < most_mib && (link = new_pointers(size / 8));
	     taken += size) {
		*link = (struct link){ list, 2 * length++ + 1 };
		list = link;
	}
	return taken >> 20;
}

static NOINLINE long count_wrong_and_drop(void)
{
	long wrong = 0;

	for (struct link *link = list, *next; link; link = next) {
		wrong += link->tag != 2 * --length + 1;
		next = link->next;
		link->next = NULL;
	}
	list = NULL;
	return wrong + (length != 0);
}

int main(void)
{
	pthread_t thread;
	long wrong = 0;

	start();
	make_garbage(1);
	set_limit((rlim_t)LIMIT_MIB << 20);

	static void *volatile block;

	block = malloc(1 << 20);

	if (!block || pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
		return puts("no room for malloc or a thread"), 1;
	/* The room that small objects leave must serve large ones, and the reverse. */
	for (int round = 0; round < 3; round++) {
		long mib = fill(round == 1 ? 7 << 20 : 1000, LIMIT_MIB);

		wrong += errno != ENOMEM || mib < LIMIT_MIB / 4 || mib >= LIMIT_MIB;
		printf("%ld MiB, ", mib);
		wrong += count_wrong_and_drop();
		wipe_stack();
	}
	set_limit(RLIM_INFINITY);
	wrong += fill(1000, LIMIT_MIB) != LIMIT_MIB;
	return report(wrong + count_wrong_and_drop());
}
