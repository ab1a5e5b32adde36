/* SPDX-License-Identifier: MIT */
/* For programs that are built with and without -DPGC_NARROW and -DPGC_SOFTWARE_CARDS. */
#pragma once
#include "ordinary.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PGC_NARROW
#define SLOT_BYTES 4
#else
#define SLOT_BYTES 8
#endif

static long wrong;

#define EXPECT(condition) \
	((condition) ? (void)0 : (void)(wrong += printf("line %d\n", __LINE__) > 0))

static inline void start_checked(void)
{
#ifdef PGC_SOFTWARE_CARDS
	start_with("heap-max=32m,verify=1,tenuring-threshold=0,barrier=software,audit=1");
#else
	start_with("heap-max=32m,verify=1,tenuring-threshold=0");
#endif
}

/* Makes all objects old, and reuses the memory of the dead. */
static inline void age(void)
{
	wipe_stack();
	pgc_collect_young();
	pgc_collect_young();
	make_garbage(1);
}

static inline bool aborts(void (*function)(void))
{
	const struct rlimit no_core = { 0, 0 };
	int status = 0;
	pid_t child = fork();

	if (!child) {
		setrlimit(RLIMIT_CORE, &no_core);
		function();
		_exit(0);
	}
	return waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
	       WTERMSIG(status) == SIGABRT;
}
