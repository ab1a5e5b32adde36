/* SPDX-License-Identifier: MIT */
/* Where the log goes: a standard stream, or a path that is appended to and rotated. */
#pragma once
#include "base/base.h"

/* Opens options.log, in place of any earlier file. Returns 0, or -1 through fail(). */
int log_file_open(void);
void log_file_fork_child(void);

/*
 * For the writer thread, before it writes `length` bytes: rotates or reopens the file if need be.
 * Returns the descriptor, or -1 with errno, which is ENXIO while a FIFO waits for its reader.
 */
int log_file_prepare(size_t length);
