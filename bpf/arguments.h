/* SPDX-License-Identifier: MIT */
#pragma once
#include "common.h"

#include <sys/types.h>

struct arguments {
	pid_t pid; /* or EVERY_PROCESS; 0 if there is a command */
	char **command;
	const char *output, *json, *html;
	uint64_t min_length, slow_length;
	uint64_t duration; /* 0: no limit */
	size_t ring_size;
};

/* Ends the program after --help or a mistake. */
struct arguments parse_arguments(int count, char **words);
