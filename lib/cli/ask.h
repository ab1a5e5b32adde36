/* SPDX-License-Identifier: MIT */
/* The command's side of event/query.h. A failure ends the command with a message. */
#pragma once
#include "cli/process.h"
#include "event/query.h"

/* Copies the output to `to`, and flushes it. Returns only if the process has succeeded. */
void ask(const struct process *process, const struct query *query, FILE *to);

__attribute__((noreturn)) void refuse_reply(const struct process *process);

/* For ask: rings until the process answers, and opens its pipes, which do not block. */
void ring(const struct process *process, int pipes[PIPE_COUNT]);
/* Returns a directory as process_open_thread does, unless the process has ended or is stopped. */
int require_running(const struct process *process);
