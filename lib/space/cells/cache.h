/* SPDX-License-Identifier: MIT */
/*
 * A thread's own supply of small cells: for each bin some claimed blocks, and in the first a hole
 * to bump through. The thread uses it with no lock, but only while it is busy, when it cannot be
 * stopped. Every pause empties every cache. Caches are no roots.
 *
 * A permanent bin has no claimed blocks, but only the list of freed cells. Those stay used, and so
 * roots, with nothing in them but the link. No sweep frees them, so the cache does as it lets go.
 */
#pragma once
#include "base/options.h"
#include "thread/cursors.h"

struct cell_cursor {
	struct pgc_cursor hole; /* zero already, if the kind is cleared */
	uintptr_t freed; /* cells that the program has given back: see CELL_LINK_KEY */
	union {
		struct {
			uint32_t block; /* it links the others */
			uint16_t searched; /* later young cells are holes too; in granules */
			uint8_t claims; /* lately; each doubles the size */
			bool ends_at_point; /* the cell after the hole is a sample */
		};
		uint64_t place;
	};
};

_Static_assert(sizeof(struct cell_cursor) == CELL_CURSOR_SIZE, "types name cursors by offset");

struct cell_cache {
	struct cell_cursor cursors[CELL_BINS];
	uint64_t in_use[(CELL_BINS + BITS_PER_WORD - 1) / BITS_PER_WORD];
	bool has_owner;
	bool is_orphan; /* its owner did not come through a fork */
	bool is_listed; /* among those that the next pause empties */
	size_t freed_bytes, reused_bytes; /* ever */
	size_t surplus; /* bytes that were freed lately, and not used again */
	size_t freed_when_shared; /* freed_bytes, when it last gave its lists away */
	struct cell_cache *next, *next_used;
};

/* NULL until the thread has adopted one. */
extern __thread struct cell_cache *cell_cache;

/* These two need the heap lock. The first returns false if there is no memory. */
bool cell_cache_adopt(void);
void cell_cache_abandon(void);

/* For a thread that may allocate. Under stress every allocation is counted, so none is inline. */
static inline void cell_cache_show(void)
{
	if (cell_cache && !options.stress)
		cursors_show(cell_cache->cursors);
}

/* In a pause. */
void cell_caches_retire(void);
void cell_caches_fork_child(void);

/* Under the heap lock: makes sure that the cursor has a cell, or returns false. */
bool cell_cache_supply(unsigned int bin, size_t most_bytes);
/* While busy: the cursor's next cell, or 0 if that takes cell_cache_supply. */
uintptr_t cell_cache_next(unsigned int bin, uint32_t shape);
/* The same for a thread that is not busy. It gives up at a sample, or if its cursors are hidden. */
void *cell_cache_take(unsigned int bin, uint32_t shape);
/* Links about so many bytes of the cursor's cells by their first words, and stores the list. */
void cell_cache_take_list(unsigned int bin, size_t bytes, void **list);

/* The program frees a cell. The caller holds no lock, and need not be attached. */
void cell_free(struct range cell);
/* Bytes that the program has freed and, of those, allocated again; ever. Needs no lock. */
void cell_count_frees(size_t *freed_bytes, size_t *reused_bytes);
