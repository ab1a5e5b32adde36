/* SPDX-License-Identifier: MIT */
/* A command's one output file, as os/new_file.h makes it. A failure ends the command. */
#pragma once
#include <stdbool.h>
#include <stdio.h>

/* For binary data. "-" is the standard output, unless that is a terminal. */
FILE *save_begin(const char *path);
/* Puts the file in its place. Returns false if it is a pipe or the like, which may be stdout. */
bool save_end(FILE *stream);
