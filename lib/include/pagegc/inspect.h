/* SPDX-License-Identifier: MIT */
/*
 * Finding leaks: what is alive, and why.
 *
 * A histogram or a path takes a full collection. A result is one block from malloc, which the
 * caller frees; it holds its own copies of names, and keeps no object alive. Objects without a type
 * are named "(pointers)", "(bytes)" or "(untyped)", and an array goes by the type of its elements.
 */
#ifndef PAGEGC_INSPECT_H
#define PAGEGC_INSPECT_H
#include <pagegc/references.h>

#include <stdio.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct pgc_histogram_row {
	const char *type;
	size_t objects, bytes; /* with their headers and padding */
};

struct pgc_histogram {
	size_t objects, bytes;
	size_t row_count;
	struct pgc_histogram_row *rows; /* most bytes first, then by name */
};

struct pgc_histogram *pgc_histogram_take(void);
/* Prints the first `max_rows` rows, or all if that is 0, and the totals. */
int pgc_histogram_print(FILE *file, size_t max_rows);

enum pgc_root_kind {
	PGC_ROOT_STATIC,
	PGC_ROOT_THREAD_LOCAL,
	PGC_ROOT_RANGE, /* `owner` is its start; also a thread's argument or result */
	PGC_ROOT_SCANNER, /* `owner` is its data */
	PGC_ROOT_HANDLE, /* `address` is the handle */
	PGC_ROOT_LOADER, /* a slot of the default loader */
	PGC_ROOT_FINALIZER, /* one that has yet to run */
	PGC_ROOT_STACK, /* of a thread, or its registers */
	PGC_ROOT_FIBER, /* `owner` is the start of its stack */
	PGC_ROOT_RUNTIME, /* libc or the C++ runtime holds it: in environ, in an exception */
};

struct pgc_root {
	enum pgc_root_kind kind;
	pid_t thread; /* as from gettid, or 0 */
	const void *owner;
	const void *address; /* of the word; NULL if it is in a register, or nowhere */
	bool is_inferred; /* no word points there, but optimised code could combine some that do */
};

/* How an object keeps the next one alive. */
enum pgc_link {
	PGC_LINK_NONE, /* it is the last */
	PGC_LINK_SLOT, /* by the word at `offset` */
	PGC_LINK_LOADER, /* the next is its type's loader */
	PGC_LINK_SOFT, /* it is a soft reference */
	PGC_LINK_EPHEMERON, /* it is the key of a live ephemeron, and the next is the value */
	PGC_LINK_FINALIZER, /* it is a finalizer that is due for the next */
};

struct pgc_path_step {
	const char *type;
	size_t bytes;
	enum pgc_link link;
	size_t offset;
};

struct pgc_path {
	struct pgc_root root;
	size_t step_count;
	struct pgc_path_step *steps; /* from the root's object to the one that was sought */
};

/*
 * Why the object of `ref`, a weak or any other reference, is alive. A plain pointer would itself be
 * the answer. NULL with errno ENOENT if no root reaches the object, other than through `ref`.
 */
struct pgc_path *pgc_path_find(pgc_ref *ref);
/* If there is no path, it prints that and returns 0. */
int pgc_path_print(FILE *file, pgc_ref *ref);

/*
 * Writes the live objects to a file in the HPROF format, which heap analysers for Java open. This
 * call runs no collection. The caller waits while a forked copy of the process writes, and the
 * other threads go on. Only the user can read the file, and it replaces an earlier one only when it
 * is whole. Returns 0, or -1 with the errno of the fork or the write that failed.
 */
int pgc_heap_dump(const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
