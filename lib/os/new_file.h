/* SPDX-License-Identifier: MIT */
/*
 * A private file that takes its path only when it is whole, and until then leaves an earlier one
 * alone. Before that it has no name, or a hidden one where the file system or a missing /proc
 * requires it. A pipe or a device at the path is written as it is.
 *
 * Calls return 0, or -1 through fail(). They use malloc, and are cancellation points.
 */
#pragma once
#include "os/descriptor.h"

struct new_file {
	struct descriptor descriptor;
	char *path; /* absolute, with links resolved; NULL for a pipe or a device */
	char *hidden_path;
	bool is_named; /* by that */
};

/* Whether new_file_open may be expected to work. It opens nothing. */
int new_file_check(const char *path);
int new_file_open(struct new_file *file, const char *path);
int new_file_commit(struct new_file *file);
/* After a successful open, committed or not. Keeps errno. */
void new_file_close(struct new_file *file);
