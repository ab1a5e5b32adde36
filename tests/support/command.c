// SPDX-License-Identifier: MIT
#include "support/command.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

FILE *start_command(const char *format, ...)
{
	char line[4096] = "exec 2>&1; ";
	size_t start = strlen(line);
	va_list arguments;

	va_start(arguments, format);

	int length = vsnprintf(line + start, sizeof(line) - start, format, arguments);

	va_end(arguments);
	assert_in_range(length, 1, sizeof(line) - start - 1);

	FILE *command = popen(line, "r");

	assert_non_null(command);
	return command;
}

const char *finish_command(FILE *command, int expected_status)
{
	const char *text = text_until_end(dup(fileno(command)));
	int status = pclose(command);

	if (status != W_EXITCODE(expected_status, 0))
		fail_msg("status %#x after:\n%s", status, text);
	return text;
}

void expect_output(const char *line, const char *text)
{
	FILE *command = popen(line, "r");

	assert_non_null(command);
	assert_holds(finish_command(command, 0), text);
}
