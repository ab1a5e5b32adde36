/* SPDX-License-Identifier: MIT */
/* Looks at the heap as it was at one instant, while the program goes on. */
#pragma once

/*
 * One short pause forks a copy of the process (os/copy.h); nothing is collected. `job` runs in the
 * copy, where that pause never ends: it may use inspect/graph.h, but no malloc, stdio or lock. It
 * has two effects: what it writes to `fd`, and its result, which is 0 or -1 through fail().
 *
 * The caller holds no lock, and is attached if it was not. It waits for the job, and gets its
 * result, or -1 through fail() if the copy cannot be made or dies. `cause` is for the log.
 */
int snapshot_run(const char *cause, int (*job)(int fd, void *argument), int fd, void *argument);
