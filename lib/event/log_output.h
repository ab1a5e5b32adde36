/* SPDX-License-Identifier: MIT */
/*
 * Writing through io_uring, or by write(2) where that is refused. One thread makes all three calls,
 * with every signal blocked: requests belong to their thread, and a write can raise SIGPIPE or
 * SIGXFSZ in it.
 */
#pragma once
#include "base/base.h"

void log_output_start(void);
void log_output_stop(void);

/* Waits as long as it takes. Returns how much was written, which is less only after an error. */
size_t log_output_write(int descriptor, const char *text, size_t length);
