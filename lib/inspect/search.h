/* SPDX-License-Identifier: MIT */
/*
 * A breadth-first search of inspect/graph.h, from the likeliest roots first. It reports the link by
 * which it first reaches each object, and keeps no more than a bit of that: the user gives the
 * object a tag, and gets the tag back with the links from it.
 */
#pragma once
#include "inspect/ephemerons.h"
#include "inspect/graph.h"

struct tagged {
	uintptr_t object, tag;
};

struct search {
	/* The user's. Both return the new object's tag, and may end the search by either flag. */
	uintptr_t (*reach_from_root)(struct search *search, struct pgc_root root, uintptr_t object);
	uintptr_t (*reach_by_link)(struct search *search, uintptr_t holders_tag, struct link link);
	bool is_done, lacks_memory;
	const struct pgc_ref *ignored; /* may be NULL; nothing is reached through it */
	/*
	 * An ephemeron's value is reached from its key, whose tag is gone once its links have been
	 * followed. So either each tag is its object, or search_note_object has seen the heap.
	 */
	bool knows_ephemerons;

	uint64_t *seen;
	unsigned int tier;
	ARRAY_OF(struct tagged) reached, current, soft_references;
	struct ephemerons ephemerons;
};

/* For each live object, before the search, if it knows_ephemerons. */
void search_note_object(struct search *search, uintptr_t object);
/* It frees its memory. */
void search_run(struct search *search);
