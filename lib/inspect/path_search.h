/* SPDX-License-Identifier: MIT */
/* A breadth-first search of the heap, in a pause. Its memory is mapped, and so no root. */
#pragma once
#include "inspect/inspect.h"

struct visit {
	uintptr_t object;
	uintptr_t holder; /* the object of an earlier visit, or the index of a root */
	uint64_t offset : 56;
	enum pgc_link link : 8; /* from the holder; PGC_LINK_NONE from a root */
};

struct mapped_list {
	void *items;
	size_t count, bytes;
};

struct path_search {
	const struct pgc_ref *query; /* its referent is sought, and not reached through it */
	bool is_found; /* it is then the last visit */
	bool lacks_memory;

	struct mapped_list visits, roots;
	size_t expanded, softened; /* the visits whose strong, and soft, links have been followed */
	uint64_t *seen; /* a bit for each granule */

	/* Ephemerons whose keys have not been seen, in chains by the key's hash. */
	struct mapped_list waiters;
	size_t *buckets;
	unsigned int bucket_bits;
};

void path_search_begin(struct path_search *search, const struct pgc_ref *query);
void path_search_end(struct path_search *search);

static inline bool path_search_is_over(const struct path_search *search)
{
	return search->is_found || search->lacks_memory;
}

void path_search_add_root(struct path_search *search, uintptr_t object, struct pgc_root root);
/* No path will lead through this object. */
void path_search_avoid(struct path_search *search, uintptr_t object);

/* Follows all that the roots so far reach: by slots and ephemerons, or by soft references too. */
void path_search_strongly(struct path_search *search);
void path_search_softly(struct path_search *search);
