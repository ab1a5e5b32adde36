/* SPDX-License-Identifier: MIT */
/*
 * What is alive, and why. All but the printing comes after a full collection and before the heap
 * lock is let go, so that nothing moves and no type is freed. Results are as pagegc/inspect.h says.
 */
#pragma once
#include "heap/walk.h"

/* NULL if there is no memory. */
struct pgc_histogram *histogram_of_survivors(void);

/* An ephemeron whose key has not been seen. */
struct waiting_ephemeron {
	uintptr_t key, value;
	size_t next; /* an index plus 1, as in a bucket */
};

/* The caller sets the first three fields, and zeroes the rest. */
struct path_search {
	const struct pgc_ref *query; /* its referent is sought, and not reached through it */
	void **handle_chunks, **loader_slots; /* see api/objects.h */

	struct walk walk;
	bool is_found; /* it is then the last visit */
	size_t expanded, softened; /* the visits whose strong, and soft, links have been followed */
	ARRAY_OF(struct pgc_root) roots;
	ARRAY_OF(struct waiting_ephemeron) waiters; /* in chains by the key's hash */
	size_t *buckets;
	unsigned int bucket_bits;
};

/* In a pause. */
void path_search_run(struct path_search *search);
/* After it: frees the search, and returns the path; or NULL, with ENOENT or ENOMEM in *error. */
struct pgc_path *path_search_end(struct path_search *search, int *error);
/* For the latter: the path of these visits. NULL if there is no memory. */
struct pgc_path *path_of_visits(struct pgc_root root, const struct visit *visits, size_t count);

/* With escapes, so that a name can neither start a line nor command a terminal. */
void print_name(FILE *file, const char *name);
void histogram_print(FILE *file, const struct pgc_histogram *histogram, size_t max_rows);
void path_print(FILE *file, const struct pgc_path *path);
