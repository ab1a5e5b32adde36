/* SPDX-License-Identifier: MIT */
/* Words that several commands take. A bad one ends the command with a message that names `what`. */
#pragma once
#include "base/base.h"

#include <getopt.h>

/* getopt_long, but it ends the command with `usage` at the option 'h', or at a bad one. */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
		const char *usage);
/* For a command whose only option is --help. Its `count` words then begin at argv[optind]. */
void expect_words(int argc, char **argv, int count, const char *otherwise, const char *usage);

/* From 1 to INT_MAX. */
int parse_count(const char *what, const char *text);
/* As in 250ms, 1.5s, 10m or 1h, from 1 ms to a day. A bare number counts in `unit_ns`. */
uint64_t parse_duration(const char *what, const char *text, uint64_t unit_ns);
