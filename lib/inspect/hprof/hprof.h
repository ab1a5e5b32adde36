/* SPDX-License-Identifier: MIT */
/* A heap dump in the JVM's format. docs/reference/dumps.md says what stands for what. */
#pragma once
#include "base/base.h"

/* Of an array. Readers count a record's bytes, and an array's elements, in a signed int. */
#define HPROF_PIECE_BYTES GIB

/* A job for snapshot_run. `piece_bytes` points to a size_t, or is NULL for that one. */
int hprof_write(int fd, void *piece_bytes);
