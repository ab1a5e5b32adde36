// SPDX-License-Identifier: MIT
/* Warnings, fatal errors and dumps. */
#include "libgc/internal.h"
#include "os/path.h"
#include "space/cells/blocks.h"
#include "weak/cell_tables.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int log_descriptor = STDERR_FILENO;
bool is_aborting;

/* Its text is NULL unless GC_LOG_FILE stands for stdout and stderr. */
static struct path_pattern log_file;
static bool waits_on_abort, dumps_regularly;

void read_report_settings(void)
{
	static char path[PATH_MAX];
	const char *file = secure_getenv("GC_LOG_FILE");

	waits_on_abort = secure_getenv("GC_LOOP_ON_ABORT");
	dumps_regularly = secure_getenv("GC_DUMP_REGULARLY");
	if (!file || secure_getenv("GC_ONLY_LOG_TO_FILE"))
		return;
	snprintf(path, sizeof(path), "%s", file);
	if (!path_pattern_init(&log_file, path))
		log_file.text = NULL;
}

/* Anew for each message, since a program may close any descriptor and use its number again. */
static int open_log_file(void)
{
	char path[PATH_MAX];

	if (!log_file.text || !path_pattern_expand(&log_file, path))
		return -1;
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
}

/* No message is lost for a file that cannot be opened. */
static void print(int descriptor, const char *format, va_list arguments)
{
	KEEP_ERRNO;
	int file = open_log_file();

	vdprintf(file < 0 ? descriptor : file, format, arguments);
	if (file >= 0)
		close(file);
}

#define PRINTER(name, descriptor)                     \
	EXPORT void name(const char *format, ...)     \
	{                                             \
		va_list arguments;                    \
                                                      \
		va_start(arguments, format);          \
		print(descriptor, format, arguments); \
		va_end(arguments);                    \
	}

PRINTER(GC_printf, STDOUT_FILENO)
PRINTER(GC_err_printf, STDERR_FILENO)
PRINTER(GC_log_printf, log_descriptor)

static void print_warning(char *format, GC_word argument)
{
	GC_err_printf(format, argument);
}

static void print_abort(const char *message)
{
	if (message)
		dprintf(STDERR_FILENO, "pagegc: %s\n", message);
	while (waits_on_abort)
		pause();
}

static GC_warn_proc warn_proc = print_warning;
EXPORT GC_abort_func GC_on_abort = print_abort;

SETTER(int, GC_set_log_fd, log_descriptor)
SETTING(GC_warn_proc, warn_proc, warn_proc)
SETTING(GC_abort_func, abort_func, GC_on_abort)

EXPORT void GC_ignore_warn_proc(char *format, GC_word argument)
{
	(void)format;
	(void)argument;
}

void warn_client(const char *format, GC_word argument)
{
	GC_get_warn_proc()((char *)format, argument);
}

void abort_client(const char *format, ...)
{
	char message[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	WRITE_ONCE(is_aborting, true);
	GC_on_abort(message);
	abort();
}

EXPORT void GC_abort_on_oom(void)
{
	GC_err_printf("pagegc: out of memory\n");
	WRITE_ONCE(is_aborting, true);
	GC_on_abort(NULL);
	exit(1);
}

EXPORT void GC_dump_regions(void)
{
	for (size_t block = 0; block < cells.page_limit; block++) {
		const struct cell_page *page = &cells.pages[block];
		struct range granules = block_granules(block);

		if (page->granules && !page->back)
			GC_printf("%p: kind %u, %zu of %zu objects of %zu bytes\n",
				  (void *)page_address(block), page->kind,
				  bitmap_count(cells.used, granules.start, granules.end) /
					  page->granules,
				  range_size(granules) / page->granules,
				  page->granules * CELL_GRANULE);
	}
}

EXPORT void GC_dump_finalization(void)
{
	GC_printf("%u finalizers, %zu disappearing links\n", READ_ONCE(cell_finalizers.table.count),
		  (size_t)short_links.count + long_links.count);
}

EXPORT void GC_dump_named(const char *name)
{
	if (name)
		GC_printf("***GC Dump %s\n", name);
	else
		GC_printf("***GC Dump collection #%lu\n", GC_gc_no);
	GC_printf("Heap: %zu bytes, %zu free, %zu in objects, %zu of them young\n",
		  GC_get_heap_size(), GC_get_free_bytes(), cell_space.used, young.eden_used);
	GC_dump_finalization();
	GC_dump_regions();
}

EXPORT void GC_dump(void)
{
	HOLD_HEAP_LOCK;
	GC_dump_named(NULL);
}

void dump_if_regular(void)
{
	if (dumps_regularly)
		GC_dump_named(NULL);
}
