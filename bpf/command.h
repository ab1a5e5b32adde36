/* SPDX-License-Identifier: MIT */
/*
 * The command that the tracer starts. Each of its processes that is about to collect is held until
 * the tracer has attached to it, so that no pause escapes.
 */
#pragma once
#include "common.h"

#include <signal.h>
#include <sys/types.h>

/* The command starts with `mask` as its signal mask. Returns its id, or -1 with errno. */
pid_t command_start(char **arguments, const sigset_t *mask);
/* Readable while a process is held. */
int command_holds_fd(void);
/* Calls `attach` for one held process, and lets that go on. */
void command_serve_hold(void (*attach)(pid_t pid));
