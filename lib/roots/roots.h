/* SPDX-License-Identifier: MIT */
/* Finds every address that the program may still use to reach the heap. */
#pragma once
#include <pagegc/inspect.h>

#include "base/base.h"

enum { CACHE_LINE_WORDS = CACHE_LINE / sizeof(uintptr_t) };

/* Every object that overlaps a reported range is alive, and must not move. */
struct root_visitor {
	struct range bounds; /* what lies outside need not be reported */
	/* Never empty. Ranges may repeat, overlap, and reach past the bounds. */
	void (*visit)(struct root_visitor *visitor, struct range range);
	/* May be NULL. As a visit of each word as a plain one, whatever its tag or value. */
	void (*visit_words)(struct root_visitor *visitor, const uintptr_t *words, size_t count);
	/* May be NULL. On any worker: a bit for each line of a page that visit_words must get. */
	uint64_t (*sift_page)(const uintptr_t *words);
	bool is_inferring; /* during a visit: no plain word holds the range; see derived.h */
	bool spares_callers; /* infer only pieces, unless a signal has interrupted the code */
	bool is_incomplete; /* set by the scan, so that roots_scan returns false */
	/* If set, it is given each piece of static data, and scans what it likes of that. */
	void (*visit_static)(struct root_visitor *visitor, const char *file, struct range data);
	/*
	 * A roots_epoch, or 0. The scan may leave out whatever has not changed since the scans of
	 * that pause.
	 */
	uint64_t since;
	/* `visit` may set it: the range then counts as changed after this pause. */
	bool wants_again;
	bool leaves_cached; /* the scan leaves out what roots_replay will report; see cache.h */
	bool is_uncached; /* it reads every source, so that roots_current works too */
};

/* The byte before the address counts too: it may be one past the end of an object. */
static force_inline void visit_plain_word(struct root_visitor *visitor, uintptr_t address)
{
	visitor->visit(visitor, (struct range){ address - 1, address + 1 });
}

/* In a pause: its number. That is above 0, and grows with each pause. */
uint64_t roots_epoch(void);

/*
 * Call with the world stopped; any number of times in one pause. Returns false if some thread may
 * hold a pointer in a form that was not reported: nothing may then move in this collection.
 */
bool roots_scan(struct root_visitor *visitor);
/* Static data alone. A job may call it before it stops the world. */
void roots_scan_static(struct root_visitor *visitor);

/* For a visitor that is_uncached: where the range that it is given comes from. */
struct pgc_root roots_current(void);

/* Calls world_init too, and has the same result. */
int roots_init(void);
