// SPDX-License-Identifier: MIT
#include "cli/text.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { LAST_CODE_POINT = 0x10ffff };

char *text_of(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		err(EXIT_FAILURE, NULL);
	va_end(arguments);
	return text;
}

char *clean_text(const char *text, bool keeps_controls)
{
	char *copy = text_of("%s", text);

	for (char *at = copy, *end = copy + strlen(copy); at < end;) {
		wchar_t letter;
		ssize_t length = (ssize_t)mbrtowc(&letter, at, end - at, &(mbstate_t){ 0 });

		if (length > 0 && letter <= LAST_CODE_POINT && (keeps_controls || iswprint(letter)))
			at += length;
		else
			*at++ = '?';
	}
	return copy;
}
