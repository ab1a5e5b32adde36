// SPDX-License-Identifier: MIT
/* A program for libgc, with a leak. It waits for ever where no thread is parked. */
#include <gc/gc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void *volatile backlog;

static void *wait_for_ever(void *unused)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

	puts("0");
	fflush(stdout);
	pthread_mutex_lock(&mutex);
	while (!unused)
		pthread_cond_wait(&never, &mutex);
	return unused;
}

int main(int argc, char **argv)
{
	GC_INIT();
	for (int i = 0; i < 2000; i++) {
		void **item = GC_MALLOC(24);

		item[0] = backlog;
		item[1] = GC_MALLOC_ATOMIC(200);
		backlog = item;
	}
	for (int i = 0; i < 30; i++)
		*(void **)GC_MALLOC_UNCOLLECTABLE(40) = GC_MALLOC(150);
	if (argc > 1 && !strcmp(argv[1], "disabled"))
		GC_disable();
	if (argc > 1 && !strcmp(argv[1], "locked"))
		GC_call_with_alloc_lock(wait_for_ever, NULL);
	wait_for_ever(NULL);
}
