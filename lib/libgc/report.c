// SPDX-License-Identifier: MIT
/* Warnings, fatal errors and dumps. */
#include "libgc/internal.h"
#include "space/cells/blocks.h"
#include "weak/cell_tables.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int log_descriptor = STDERR_FILENO;

static void print_warning(char *format, GC_word argument)
{
	dprintf(STDERR_FILENO, format, argument);
}

static void print_abort(const char *message)
{
	if (message)
		dprintf(STDERR_FILENO, "pagegc: %s\n", message);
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
	GC_on_abort(message);
	abort();
}

EXPORT void GC_abort_on_oom(void)
{
	print_abort("out of memory");
	GC_on_abort(NULL);
	exit(1);
}

#define PRINTER(name, descriptor)                        \
	EXPORT void name(const char *format, ...)        \
	{                                                \
		va_list arguments;                       \
                                                         \
		va_start(arguments, format);             \
		vdprintf(descriptor, format, arguments); \
		va_end(arguments);                       \
	}

PRINTER(GC_printf, STDOUT_FILENO)
PRINTER(GC_err_printf, STDERR_FILENO)
PRINTER(GC_log_printf, log_descriptor)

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
