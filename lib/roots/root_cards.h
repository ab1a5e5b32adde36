/* SPDX-License-Identifier: MIT */
/*
 * Cards for root ranges: each page that a range touches has a cache, which is filled anew when the
 * page has been written. A page is protected before it is read, so no write can fall in between.
 *
 * Pages are handled in chunks, each that of one page table. A chunk that cannot be watched, or is
 * cheaper to read, is read in every scan, or in its replay. ranges_lock guards all of it.
 */
#pragma once
#include "base/list.h"
#include "roots/roots.h"

/* Some words, in a list. */
struct root_piece {
	struct root_piece *next, **link;
	struct range memory;
};

static inline void root_piece_link(struct root_piece *piece, struct root_piece **list)
{
	list_push(*list, piece, next, link);
}

static inline void root_piece_unlink(struct root_piece *piece)
{
	ASSERT(piece->link);
	list_remove(piece, next, link);
}

/* What it takes to read such a range in a pause, roughly. */
uint64_t root_cards_reading_ns(struct range memory);

/*
 * Ranges may overlap. `ends` is room for the parts that fill no page, and is in use until the range
 * is removed. Adding fails, and leaves `ends` alone, for want of memory.
 */
bool root_cards_add(struct range memory, struct root_piece ends[2]);
void root_cards_remove(struct range memory, struct root_piece ends[2]);

/*
 * Outside a pause: protects and reads the chunks within these bounds that are due to be watched.
 * All ranges there must be readable.
 */
void root_cards_arm(struct range bounds);
/* The same for the pages that were written, in the chunks where that is likely. */
void root_cards_refine(void);
/* For roots_scan, unless the visitor is_uncached. */
void root_cards_scan(struct root_visitor *visitor);

/* For tests: it counts in the chunks that start within that range. */
extern struct root_cards_probe {
	struct range chunks;
	size_t pages_read;
} root_cards_probe;
