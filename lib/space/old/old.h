/* SPDX-License-Identifier: MIT */
/*
 * The old generation: a pool of regions and their holes for each combination of HOLDS_ flags, and
 * large objects in regions of their own. Callers hold the heap lock, or are the workers of a pause
 * or of a background slice.
 */
#pragma once
#include "heap/object.h"
#include "space/space.h"

/* Returns 0, or -1 through fail(). It keeps the pointer. */
int old_open(const struct space_policy *policy);

/* For an evacuation: from `least` to `most` bytes, not zeroed; empty if the heap is full. */
struct range old_take(unsigned int holds, size_t least, size_t most);

/* Declares the cells from taken.start up to `top` as objects, and takes back the rest. */
void old_commit(struct range taken, uintptr_t top);

/* The same two for relocation, which reserves beside the program and sets the start bits itself. */
struct range old_reserve(unsigned int holds, size_t size);
void old_declare(struct range taken, uintptr_t top);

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
	return min_size(heap.region_size / 2, MAX_HEADER_CELL);
}

/* A full collection forgets all holes, and then sweeps each old region for them. */
void old_forget_holes(void);
void old_sweep(struct region *region);
/* Whether sweeps give the pages of wide gaps back to the kernel. */
void old_sweeps_release_gaps(bool releases);

/*
 * In a pause after concurrent marking: unlists all holes, and makes every region unswept.
 * Allocation then sweeps regions as it needs them.
 */
void old_begin_sweep(void);
void old_free_empty_regions(void); /* of the unswept ones */
/* Returns false if it had to yield. `restart` goes back to the first region. */
bool old_sweep_rest(bool restart);
/* Leaves the unswept regions without holes, until the next sweep. */
void old_abandon_sweep(void);
/* These two take a region that was kept from the sweep. The second makes it unswept again. */
void old_count_as_idle(struct region *region, size_t bytes);
void old_sweep_later(struct region *region);

static inline bool old_has_objects(const struct region *region)
{
	struct range granules = region_granules(region);

	return bitmap_next_set(heap.starts, granules.start, granules.end) < granules.end;
}

/* None of its holes may be listed. */
void old_free_region(struct region *region);
/* Frees the object of a large region. */
void old_free_large(struct region *region);

size_t old_used(void);
/* The room that promotion can fill, and the part of it that is on the free lists now. */
size_t old_promotion_holes(void);
size_t old_listed_holes(void);
/* Those that are left to medium objects. */
size_t old_medium_holes(void);
