/* SPDX-License-Identifier: MIT */
/* Roots, as the nearest of the JVM's kinds. An object has one entry at most for each of those. */
#pragma once
#include "inspect/hprof/format.h"

/* `live` is the set of the dump's objects. Returns 0, or -1 through fail(). */
int hprof_write_roots(struct hprof_file *file, const uint64_t *live);
