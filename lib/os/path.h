/* SPDX-License-Identifier: MIT */
/* A path from an option, in which %p stands for the process id and %% for a percent sign. */
#pragma once
#include <limits.h>
#include <stdbool.h>

struct path_pattern {
	const char *text;
	/* Where a relative one starts, since the program may change its own. */
	char directory[PATH_MAX];
};

/* Both return false with errno. `text` must last. */
bool path_pattern_init(struct path_pattern *pattern, const char *text);
/* The result is absolute. */
bool path_pattern_expand(const struct path_pattern *pattern, char to[PATH_MAX]);
