/* SPDX-License-Identifier: MIT */
/*
 * What is alive, and why. All but the printing comes after a full collection and before the heap
 * lock is let go, so that nothing moves and no type is freed. Results are as pagegc/inspect.h says.
 */
#pragma once
#include "inspect/search.h"

/* NULL if there is no memory. */
struct pgc_histogram *histogram_of_survivors(void);

struct path_search {
	struct search search; /* if it is_done, the last visit is the object's */
	ARRAY_OF(struct visit) visits;
	ARRAY_OF(struct pgc_root) roots;
};

/* In a pause. The referent of `query` is sought, and not reached through it. */
void path_search_run(struct path_search *path, const struct pgc_ref *query);
/* After it: frees the search, and returns the path; or NULL, with ENOENT or ENOMEM in *error. */
struct pgc_path *path_search_end(struct path_search *path, int *error);
/* For the latter: the path of these visits. NULL if there is no memory. */
struct pgc_path *path_of_visits(struct pgc_root root, const struct visit *visits, size_t count);

/* With escapes, so that a name can neither start a line nor command a terminal. */
void print_name(FILE *file, const char *name);
/* With no newline. If the root is in no file, or in no symbol, that is NULL. */
void print_root(FILE *file, const struct pgc_root *root, const char *path, size_t offset,
		const char *symbol);
/* As in "as a soft reference". */
const char *link_words(enum pgc_link link);
void histogram_print(FILE *file, const struct pgc_histogram *histogram, size_t max_rows);
void path_print(FILE *file, const struct pgc_path *path);
