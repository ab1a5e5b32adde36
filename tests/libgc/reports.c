// SPDX-License-Identifier: MIT
#include "libgc/reports.h"

#include <stdarg.h>
#include <sys/mman.h>

static int former_stderr;
static char *text;

void begin_report(void)
{
	int file = memfd_create("report", 0);

	former_stderr = dup(STDERR_FILENO);
	CHECK(file >= 0 && former_stderr >= 0 && dup2(file, STDERR_FILENO) >= 0 && !close(file));
}

void end_report(void)
{
	off_t size = lseek(STDERR_FILENO, 0, SEEK_END);

	free(text);
	text = calloc(size + 1, 1);

	bool is_read = text && pread(STDERR_FILENO, text, size, 0) == size;

	CHECK(dup2(former_stderr, STDERR_FILENO) >= 0 && !close(former_stderr) && is_read);
	/* For whoever reads of a failure. */
	dprintf(STDERR_FILENO, "%.2000s", text);
}

void collect_and_report(void)
{
	begin_report();
	collect();
	end_report();
}

const char *last_report(void)
{
	return text;
}

size_t reported(const char *format, ...)
{
	char wanted[256];
	size_t count = 0;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(wanted, sizeof(wanted), format, arguments);
	va_end(arguments);
	for (const char *at = text; (at = strstr(at, wanted)); at++)
		count++;
	return count;
}
