/* SPDX-License-Identifier: MIT */
/*
 * The first scan of many frames is slow, so it fills the stack's caches while the threads run. It
 * takes cards. Nothing depends on the outcome: the pause checks each segment as it always does.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

/* For a job that is about to stop the world: its own stack, if much of that may be new. */
void prescan_own_stack(void);

/*
 * In place of world_stop. If it finds that another stack has grown by much, it resumes the world,
 * scans that, sets `started_ns` to the time, and stops the world again.
 */
pid_t prescan_and_stop(uint64_t *started_ns);
