/* SPDX-License-Identifier: MIT */
/* For the files of space/old: the regions with one combination of HOLDS_ flags, and their holes. */
#pragma once
#include "os/spinlock.h"
#include "space/old/holes.h"
#include "space/old/old.h"

struct pool {
	struct spinlock lock;
	struct holes holes;
	struct region *recycled; /* those with small holes, linked by `next` */
	size_t small_hole_bytes;
	size_t idle_bytes; /* the sum over its regions */
	size_t recycled_bytes; /* since old_take_recycled_bytes */
	struct region *next_unswept; /* NULL if there is none */
} cache_aligned;

/* Not static data, which is a root: a hole's address would keep the object before it alive. */
extern struct pool *old_pools;
extern const struct space_policy *old_policy;

/* Until the heap is full, only promotion fills the small holes of the pools that it uses. */
static inline bool is_for_recycler(struct range hole)
{
	return range_size(hole) < WIDE_HOLE && !(region_of(hole.start)->holds & ~HOLDS_NO_POINTERS);
}

static inline size_t smallest_hole(unsigned int holds)
{
	return holds & HOLDS_FIXED ? GRANULE : old_policy->useful_hole;
}

/* What the last sweep left in heap.small_holes: the first hole from `from` on, or an empty one. */
struct range next_small_hole(const struct region *region, uintptr_t from);

/* The rest need the pool's lock. */

static inline void pool_add_idle(struct region *region, ptrdiff_t bytes)
{
	struct pool *pool = &old_pools[region->holds];

	WRITE_ONCE(pool->idle_bytes, pool->idle_bytes + bytes);
	region->idle_bytes += bytes;
}

/* Adds to the region's small holes. If it has any then, they start at `from`, and are offered. */
void pool_add_small_holes(struct region *region, ptrdiff_t bytes, uintptr_t from);
/* Sweeps its next unswept region, if it has one. It drops the lock meanwhile. */
void pool_sweep_one(struct pool *pool);
