/* SPDX-License-Identifier: MIT */
/* Hands out cells, and takes back the dead ones. Callers hold the heap lock. */
#pragma once
#include "space/cell_pages.h"

/* In bytes. Whole cells count, and so do the free ones of a claimed block, until it is retired. */
struct cell_space {
	size_t used, young;
	size_t allocated, reclaimed; /* ever */
};

extern struct cell_space cell_space;

static inline size_t cell_space_old(void)
{
	return left_of(cell_space.used, cell_space.young);
}

bool cell_space_open(void);

/*
 * Makes all free cells of some block used and young, for one thread to allocate. Returns the
 * block's first page, or 0.
 */
size_t cell_claim_block(unsigned int kind, unsigned int size_class);
/* In a pause: the young cells in these granules of a claimed block were never allocated. */
void cell_unclaim(struct range granules);

/* A large or permanent cell, which is zero if its kind is cleared; or 0. */
uintptr_t cell_make(unsigned int kind, size_t size);
/* Frees a small permanent cell, or a large one that the marker cannot be reading. */
void cell_destroy(struct range cell);

/* These three run in a pause, with no block claimed by a thread. */

/* Frees the cells that are still young. */
void cell_sweep_young(void);
/* Makes all cells old and white, and the cards of the permanent ones pending. */
void cell_whiten(void);
/* Frees the white cells. Unless it is `thorough`, nearly full blocks are left unused. */
void cell_sweep_white(bool thorough);
