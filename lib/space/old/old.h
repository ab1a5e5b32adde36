/* SPDX-License-Identifier: MIT */
/*
 * The old generation: a pool of regions and their holes for each combination of HOLDS_ flags, and
 * large objects in regions of their own. Callers hold the heap lock, or are the workers of a pause
 * or of a background slice.
 */
#pragma once
#include "heap/heap.h"
#include "space/space.h"

/* Returns 0, or -1 through fail(). It keeps the pointer. */
int old_open(const struct space_policy *policy);

/* For an evacuation: from `least` to `most` bytes, not zeroed; empty if the heap is full. */
struct range old_take(unsigned int holds, size_t least, size_t most);

/* Declares the cells from taken.start up to `top` as objects, and takes back the rest. */
void old_commit(unsigned int holds, struct range taken, uintptr_t top);

/* The same two for relocation, which reserves beside the program and sets the start bits itself. */
struct range old_reserve(unsigned int holds, size_t size);
void old_declare(unsigned int holds, struct range taken, uintptr_t top);

/* For space/old/recycler.h: a region with small holes, or NULL; and what became of them. */
struct region *old_take_recycled(unsigned int holds);
void old_return_recycled(struct region *region, size_t used_up, uintptr_t resume);
/* In a pause: how much of the small holes promotion has used up since the last call. */
size_t old_take_recycled_bytes(void);

/*
 * A zeroed object, or 0. It is large if the cell is over old_max_cell(). Without `any_room` it
 * takes only a hole of its own pool; with it, a new region or else any hole that may hold the
 * object.
 */
uintptr_t old_allocate(uint64_t header, size_t cell_size, bool fixed, bool any_room);

static inline size_t old_max_cell(void)
{
	return heap.region_size / 2;
}

/* A full collection forgets all holes, and then sweeps each old region for them. */
void old_forget_holes(void);
void old_sweep(struct region *region);

/* After concurrent marking: unlists all holes. Allocation then sweeps regions as it needs them. */
void old_begin_sweep(void);
/* These two take a region that was kept from that sweep. The second makes it unswept again. */
void old_count_as_idle(struct region *region, size_t bytes);
void old_sweep_later(struct region *region);
/* Returns whether the region was unswept, and is now the caller's to sweep or free. */
bool old_claim_unswept(struct region *region);

/* None of its holes may be listed. */
void old_free_region(struct region *region);
/* Frees the object of a large region. */
void old_free_large(struct region *region);

size_t old_used(void);
/* The room that promotion can fill, and the part of it that is on the free lists now. */
size_t old_promotion_holes(void);
size_t old_listed_holes(void);
