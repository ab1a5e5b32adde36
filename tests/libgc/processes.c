// SPDX-License-Identifier: MIT
/* Threads, children and the pagegc command, for cases. */
#include "libgc/cases.h"

#include <sys/wait.h>

bool on_pagegc(void)
{
	return !strcmp(loaded_library(), "pagegc");
}

unsigned long pagegc_figure(const char *key)
{
	char command[4096], quoted[64], figures[8192] = "";

	snprintf(command, sizeof(command), "'%s/pagegc' stat --json %d", BUILD_DIR, getpid());
	snprintf(quoted, sizeof(quoted), "\"%s\":", key);

	FILE *output = popen(command, "r");

	CHECK(output && fgets(figures, sizeof(figures), output) && pclose(output) == 0);

	const char *found = strstr(figures, quoted);

	CHECK(found);
	return strtoul(found + strlen(quoted), NULL, 10);
}

void wait_until_reaches(const counter *value, size_t wanted)
{
	while (*value < wanted)
		usleep(200);
}

void wait_for_success(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

void *do_nothing(void *unused)
{
	return unused;
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	CHECK(GC_pthread_create(&thread, NULL, body, argument) == 0);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	CHECK(GC_pthread_join(thread, &result) == 0);
	return result;
}

void share_among_threads(void *(*body)(void *), void *volatile *slots, size_t count, size_t share)
{
	pthread_t threads[count];

	for (size_t i = 0; i < count; i++)
		threads[i] = start_thread(body, (void *)&slots[i * share]);
	for (size_t i = 0; i < count; i++)
		join_thread(threads[i]);
}
