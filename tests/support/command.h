/* SPDX-License-Identifier: MIT */
/* Running the project's programs as a user would. */
#pragma once
#include "support/text.h"

#include <stdio.h>

/* Starts a line of the shell, with its two output streams merged. */
__attribute__((format(printf, 1, 2))) FILE *start_command(const char *format, ...);
/* Fails the test unless it exits with that status. The text lasts as that of text_until_end. */
const char *finish_command(FILE *command, int expected_status);
#define command_output(expected_status, ...) \
	finish_command(start_command(__VA_ARGS__), expected_status)

/* Fails the test unless the line succeeds, and has this text in its standard output. */
void expect_output(const char *line, const char *text);
