/* SPDX-License-Identifier: MIT */
/*
 * A forked copy of the process, which the program does not notice. No handler of fork runs, its end
 * sends no signal, and only a wait with __WALL or __WCLONE sees it. It blocks every signal, dumps
 * no core, offers itself to the OOM killer, and is killed when the thread that made it ends.
 */
#pragma once
#include "base/base.h"

#include <sys/types.h>

struct os_copy {
	/* Returns 0, or -1 through fail(). Other threads' locks stay as the fork found them. */
	int (*job)(void *argument);
	void *argument;
	int output; /* the only descriptor that stays open */
	uint64_t patience_ns; /* it is killed if it has not run for so long */

	pid_t process;
	struct copy_report *report;
};

/* May be called in a pause. Returns 0, or -1 through fail(). */
int os_copy_start(struct os_copy *copy);
/*
 * Then, on the same thread: waits for the end, and returns what the job did. It kills the copy if
 * the output's reader goes away. It is a cancellation point.
 */
int os_copy_finish(struct os_copy *copy);
