/* SPDX-License-Identifier: MIT */
/* Hands out cells, and takes back those that the program frees. Callers hold the heap lock. */
#pragma once
#include "heap/cell_table.h"
#include "space/young/young.h"

/*
 * In bytes. Whole cells count, and so do the free ones of a claimed block, until it is retired.
 * The young ones are young.eden_used.
 */
struct cell_space {
	size_t used;
	size_t closed; /* of those: what the running young collection has yet to free or promote */
	size_t listed; /* free, in the blocks that allocation will come to */
	size_t large_pointer_free; /* that the last marking left */
	size_t allocated, reclaimed; /* ever */
	size_t young_large, freed_old_large; /* since the nursery was last empty */
};

extern struct cell_space cell_space;

static inline size_t cell_space_old(void)
{
	return left_of(READ_ONCE(cell_space.used),
		       READ_ONCE(young.eden_used) + READ_ONCE(cell_space.closed));
}

/*
 * How much of eden counts towards the next young collection. Large cells that replace old ones,
 * which the program has freed, take no more room. They do take time, and so there is a limit.
 */
static inline size_t cell_eden_growth(void)
{
	size_t replaced =
		min_size(READ_ONCE(cell_space.young_large), READ_ONCE(cell_space.freed_old_large));

	return left_of(READ_ONCE(young.eden_used),
		       min_size(replaced, 4 * READ_ONCE(young.eden_size)));
}

/*
 * Makes all free cells of some blocks used and young, for one thread to allocate: about `bytes`
 * of them. Returns the first page of the first block, which links the others; or 0.
 */
size_t cell_claim_blocks(unsigned int bin, size_t bytes);
/* In a pause: the young cells in these granules of a claimed block were never allocated. */
void cell_unclaim(struct range granules);

/*
 * The first word of a freed small cell links it to the next, or to 0. A link is a complement, so
 * that it keeps nothing alive, but for some upper bits: programs hold plain complements too.
 */
#define CELL_LINK_KEY UINT64_C(0xffd3ffffffffffff)

/* Turns an address into a link, and a link into its address. */
static inline uintptr_t flip_link(uintptr_t word)
{
	return word ^ CELL_LINK_KEY;
}

/*
 * With no lock: whether a cell that the program is about to free is free already. A collectable one
 * without pointers may have inherited a link, so this is a reason to leave it, and none to abort.
 */
static force_inline bool cell_seems_free(uintptr_t cell)
{
	const struct cell_page *page = cell_page_of(cell);

	if (unlikely(!cell_exists(cell)))
		return true;
	if (!page->inverse)
		return false;

	uintptr_t next = flip_link(*(uintptr_t *)heap_memory(cell));

	return !next || (cell_around(next).start == next && cell_page_of(next)->bin == page->bin);
}

/*
 * Makes the free cells of one block of a permanent bin used, and returns the first, or 0. Each is
 * as if the program had freed it: its first word links it to the next.
 */
uintptr_t cell_claim_permanent(unsigned int bin);

/* A large cell, which is zero if its kind is cleared; or 0. */
uintptr_t cell_make(unsigned int bin, size_t size, uint32_t shape);
/* These two need a cell that no marker is reading. The first frees a large or permanent one. */
void cell_destroy(struct range cell);
/* Gives a large cell the pages for this size, zeroed where they are new; or returns false. */
bool cell_resize(struct range cell, size_t size);

/* Allocation may come to this block of small cells, which no thread has claimed. */
void cell_list_block(size_t block, size_t free_granules);

/* In a pause, with no block claimed: the young cells become closed. None may be closed yet. */
void cell_close_nursery(void);
/* Just after that: every closed cell counts as reached. */
void cell_keep_all_closed(void);
/* The bytes that are still closed, from a sample that stays the same until the sweep. */
size_t cell_estimate_closed(void);
/* While no trace runs: those that have not been reached are young again. */
void cell_reopen_nursery(void);
/* In a pause, with no block claimed: the young cells become old. */
void cell_promote_all(void);
