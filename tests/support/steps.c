// SPDX-License-Identifier: MIT
#include "support/steps.h"

#include "os/os.h"
#include "support/child.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint32_t reached;

void reach_step(unsigned int step)
{
	store_release(reached, step);
	os_futex_wake_all(&reached);
}

void await_step(unsigned int step)
{
	for (uint32_t now; (now = load_acquire(reached)) < step;)
		os_futex_wait(&reached, now, OS_FOREVER);
}

bool has_reached(unsigned int step)
{
	return load_acquire(reached) >= step;
}

pthread_t spawn(void *(*start)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, start, argument) == 0);
	return thread;
}

pthread_t spawn_unseen(void *(*start)(void *), void *argument)
{
	__typeof__(&pthread_create) create = dlsym(RTLD_NEXT, "pthread_create");
	pthread_t thread;

	CHECK(create && create(&thread, NULL, start, argument) == 0);
	return thread;
}

int sigaction_unseen(int number, const struct sigaction *action, struct sigaction *former)
{
	__typeof__(&sigaction) set = dlsym(RTLD_NEXT, "sigaction");

	return set(number, action, former);
}

void *join(pthread_t thread)
{
	void *result;

	CHECK(pthread_join(thread, &result) == 0);
	return result;
}

void run_case(void **body)
{
	expect_success(NULL, (void (*)(void))(*body));
}

void expect_success_in_small_heap(const char *more_options, void (*body)(void))
{
	const char *kernel = getenv("PAGEGC_GUEST");
	char options[256];
	int length =
		snprintf(options, sizeof(options), "heap-max=24m,young-size=1m,%s", more_options);

	if (kernel) {
		snprintf(options + length, sizeof(options) - length, ",collector=%s",
			 strcmp(kernel, "6.1") ? "parallel" : "serial");
		expect_success(options, body);
		snprintf(options + length, sizeof(options) - length,
			 ",collector=%s,marking-trigger=1", guest_collector());
		expect_success(options, body);
		snprintf(options + length, sizeof(options) - length,
			 ",collector=sticky,marking-trigger=1");
		expect_success(options, body);
	} else {
		expect_success_on_each_collector(options, body);
	}
	snprintf(options + length, sizeof(options) - length, "," RESTLESS_Z);
	if (kernel)
		expect_success(options, body);
	else if (geteuid() == 0)
		expect_success_without_privilege(options, body);
}

void run_heap_case(void **body)
{
	expect_success_in_small_heap("verify=1", (void (*)(void))(*body));
}
