/* SPDX-License-Identifier: MIT */
/* A profile in the format of pprof: its profile.proto, compressed with gzip. */
#pragma once
#include "cli/symbols.h"
#include "inspect/profile.h"

/* Its counts and indexes are in range, and its texts end. */
struct profile_reply {
	const struct profile_head *head;
	const struct code_file *files;
	const struct site *sites;
};

/* Leaves `fd` open. Returns false with errno if it cannot write. */
bool pprof_write(int fd, const struct profile_reply *profile, struct symbols *symbols);
