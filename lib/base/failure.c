// SPDX-License-Identifier: MIT
/* Errors that a caller can handle, and those that it cannot. */
#include <pagegc.h>

#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 384 };

static __thread char message[MESSAGE_SIZE];

void print_notice(const char *format, ...)
{
	char text[MESSAGE_SIZE] = "pagegc: ";
	size_t length = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + length, sizeof(text) - length - 1, format, arguments);
	va_end(arguments);
	length = strlen(text);
	text[length++] = '\n';
	(void)!write(STDERR_FILENO, text, length);
}

int fail(int error_number, const char *format, ...)
{
	char text[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(message, text, strlen(text) + 1);
	errno = error_number;
	return -1;
}

const char *last_failure(void)
{
	return message;
}

const char *pgc_error(void) __attribute__((alias("last_failure")));
