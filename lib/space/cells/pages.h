/* SPDX-License-Identifier: MIT */
/*
 * Hands out runs of pages for blocks, and gives free ones back to the kernel. Pages that cards
 * cover and those that need none have regions of their own. Callers hold the heap lock.
 */
#pragma once
#include "heap/cell_table.h"
#include "space/space.h"

struct cell_pages {
	size_t bytes; /* in blocks */
	size_t limit; /* for that, besides heap-max; any thread may set it */
	size_t max;
	size_t idle; /* free, and still with their memory */
	size_t pointer_free; /* of `bytes` */
	bool spares_scans; /* young collections are single pauses, and too long */
	struct space_budget budget;
};

extern struct cell_pages cell_pages;

static inline size_t cell_pages_allowed(void)
{
	return min_size(cell_pages.max, READ_ONCE(cell_pages.limit)) + cell_pages.budget.overdraft;
}

static inline struct range memory_of_pages(struct range pages)
{
	return (struct range){ page_address(pages.start), page_address(pages.end) };
}

/* The program scans all of its own cells in every pause. */
static inline bool scan_has_cards(enum cell_scan scan)
{
	return scan != SCAN_NONE && scan != SCAN_BY_CLIENT;
}

bool cell_pages_open(size_t max);

/* Adjacent pages: a multiple of `unit`, up to `most`. Empty if there is no room for one unit. */
struct range cell_pages_take(enum cell_scan scan, size_t unit, size_t most, bool zeroes);
/* These very pages, zeroed; or false. */
bool cell_pages_take_at(enum cell_scan scan, struct range pages);
/* They are in no block any more, and no marker is running. */
void cell_pages_free(enum cell_scan scan, struct range pages);

/* Has a worker touch the memory that blocks of so many bytes will lack. */
void cell_pages_expect_growth(size_t bytes);

/* A thread is about to allocate on these pages: spares it the barrier's faults, if that pays. */
void cell_pages_expect_stores(struct range pages);
/* The first of the barrier's chunks, from this address on, where threads do so; or UINTPTR_MAX. */
uintptr_t cell_pages_next_filled_chunk(uintptr_t address);

/* Gives back idle pages until the heap is no larger than `size`, but about `most` bytes at most. */
void cell_pages_release(size_t size, size_t most);
/* The same, down to what the budget keeps. */
void cell_pages_trim(size_t most);
