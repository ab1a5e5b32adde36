// SPDX-License-Identifier: MIT
/*
 * A newer glibc's dprintf writes by an inner name and past the tables of stdio, and begins anew
 * after each signal. So the text is made here, and written by the interposer, which parks.
 */
#include "base/base.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

/* With a flag of 0 they check nothing. */
int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, va_list);
int __vasprintf_chk(char **text, int flag, const char *format, va_list);

/* Under other names, since a fortified <stdio.h> defines two of them itself. */
WEAK_EXPORT int print_list_checked(int file, int flag, const char *format,
				   va_list arguments) __asm__("__vdprintf_chk");
WEAK_EXPORT int print_checked(int file, int flag, const char *format, ...) __asm__("__dprintf_chk");
WEAK_EXPORT int print_list(int file, const char *format, va_list arguments) __asm__("vdprintf");
WEAK_EXPORT int print_plain(int file, const char *format, ...) __asm__("dprintf");

/* Built with -fexceptions, for a write that is cancelled. */
static void release(char **text)
{
	if (*text)
		free(*text);
}

static int print(int file, int flag, const char *format, va_list arguments)
{
	__attribute__((cleanup(release))) char *long_text = NULL;
	char short_text[KIB], *made;
	va_list copy;

	va_copy(copy, arguments);

	int length = __vsnprintf_chk(short_text, KIB, flag, KIB, format, copy);

	va_end(copy);
	if (length >= (int)KIB && (length = __vasprintf_chk(&made, flag, format, arguments)) >= 0)
		long_text = made;
	for (ssize_t done = 0, part; done < length; done += part) {
		part = TEMP_FAILURE_RETRY(
			write(file, (long_text ?: short_text) + done, length - done));
		if (part < 0)
			return -1;
	}
	return length;
}

int print_list_checked(int file, int flag, const char *format, va_list arguments)
{
	return print(file, flag, format, arguments);
}

int print_list(int file, const char *format, va_list arguments)
{
	return print(file, 0, format, arguments);
}

int print_checked(int file, int flag, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	const int length = print(file, flag, format, arguments);

	va_end(arguments);
	return length;
}

int print_plain(int file, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	const int length = print(file, 0, format, arguments);

	va_end(arguments);
	return length;
}
