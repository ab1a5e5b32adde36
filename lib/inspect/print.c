// SPDX-License-Identifier: MIT
/* Histograms and paths as text. */
#include "inspect/inspect.h"

#include <dlfcn.h>

void print_name(FILE *file, const char *name)
{
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		if (*c < ' ' || *c > '~' || *c == '\\')
			fprintf(file, "\\x%02x", *c);
		else
			putc(*c, file);
}

void histogram_print(FILE *file, const struct pgc_histogram *histogram, size_t max_rows)
{
	fprintf(file, "%12s %14s  Type\n", "Objects", "Bytes");
	for (size_t i = 0; i < histogram->row_count && (!max_rows || i < max_rows); i++) {
		fprintf(file, "%12zu %14zu  ", histogram->rows[i].objects,
			histogram->rows[i].bytes);
		print_name(file, histogram->rows[i].type);
		putc('\n', file);
	}
	fprintf(file, "Total: %zu objects, %zu bytes, %zu types\n", histogram->objects,
		histogram->bytes, histogram->row_count);
}

void print_root(FILE *file, const struct pgc_root *root, const char *path, size_t offset,
		const char *symbol)
{
	static const char *const kinds[] = {
		[PGC_ROOT_STATIC] = "static data",
		[PGC_ROOT_THREAD_LOCAL] = "a thread-local",
		[PGC_ROOT_RANGE] = "the root range from",
		[PGC_ROOT_SCANNER] = "the scanner with the data",
		[PGC_ROOT_HANDLE] = "a handle",
		[PGC_ROOT_LOADER] = "a slot of the default loader",
		[PGC_ROOT_FINALIZER] = "a finalizer that has yet to run",
		[PGC_ROOT_STACK] = "the stack or registers",
		[PGC_ROOT_FIBER] = "the fiber's stack from",
		[PGC_ROOT_RUNTIME] = "memory of libc or the C++ runtime",
	};

	bool is_uncollectable = root->kind == PGC_ROOT_RANGE && !root->owner;

	fprintf(file, "Root: %s", is_uncollectable ? "uncollectable objects" : kinds[root->kind]);
	if (root->owner || root->kind == PGC_ROOT_SCANNER)
		fprintf(file, " %p", root->owner);
	if (root->thread)
		fprintf(file, " of thread %d", root->thread);
	if (root->address)
		fprintf(file, ", at %p", root->address);
	if (path) {
		fputs(", ", file);
		print_name(file, path);
		fprintf(file, "+%#zx", offset);
	}
	if (symbol) {
		fputs(", in ", file);
		print_name(file, symbol);
	}
	if (root->is_inferred)
		fputs(", inferred from values that code could combine", file);
}

const char *link_words(enum pgc_link link)
{
	static const char *const words[] = {
		[PGC_LINK_SLOT] = "by offset",
		[PGC_LINK_LOADER] = "by its type's loader",
		[PGC_LINK_SOFT] = "as a soft reference",
		[PGC_LINK_EPHEMERON] = "as the key of an ephemeron",
		[PGC_LINK_FINALIZER] = "as a finalizer that is due",
	};

	return words[link];
}

static void print_step(FILE *file, const struct pgc_path_step *step, size_t times)
{
	fputs("  ", file);
	print_name(file, step->type);
	fprintf(file, " (%zu bytes)", step->bytes);
	if (step->link != PGC_LINK_NONE)
		fprintf(file, ", %s", link_words(step->link));
	if (step->link == PGC_LINK_SLOT)
		fprintf(file, " %zu", step->offset);
	if (times > 1)
		fprintf(file, ", %zu times", times);
	putc('\n', file);
}

static bool look_alike(const struct pgc_path_step *a, const struct pgc_path_step *b)
{
	return a->type == b->type && a->bytes == b->bytes && a->link == b->link &&
	       a->offset == b->offset;
}

void path_print(FILE *file, const struct pgc_path *path)
{
	const char *address = path->root.address;
	Dl_info info;

	if (path->root.kind != PGC_ROOT_STATIC || !dladdr(address, &info))
		info = (Dl_info){ 0 };
	print_root(file, &path->root, info.dli_fname,
		   (uintptr_t)address - (uintptr_t)info.dli_fbase, info.dli_sname);
	putc('\n', file);
	for (size_t i = 0, times = 1; i < path->step_count; i++, times++)
		if (i + 1 == path->step_count ||
		    !look_alike(&path->steps[i], &path->steps[i + 1])) {
			print_step(file, &path->steps[i], times);
			times = 0;
		}
}
