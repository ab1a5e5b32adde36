/* SPDX-License-Identifier: MIT */
/*
 * Sliding compaction, after marking. Objects keep their order and slide toward the heap's bottom,
 * around those that are pinned.
 *
 * A block is the 64 granules of one word of marks. The objects that start in a block move together,
 * so an object's new address is the block's entry in heap.destinations plus the marked granules
 * before it in the block: no object needs a forwarding word. A pin holds its whole block in place.
 */
#pragma once
#include "heap/object.h"

/* Entries of heap.destinations that are no address. Each is STAYS between collections. */
enum { BLOCK_STAYS, BLOCK_PINNED };

static inline void compact_pin(uintptr_t object)
{
	WRITE_ONCE(heap.destinations[granule_of(object) / BITS_PER_WORD], BLOCK_PINNED);
	WRITE_ONCE(region_of(object)->has_pins, true);
}

/* The marked bytes of the granule's block that lie before it. */
static inline size_t marked_before(size_t granule)
{
	return __builtin_popcountll(heap.marks[granule / BITS_PER_WORD] & (bit_mask(granule) - 1)) *
	       GRANULE;
}

struct compaction {
	bool moving;
	bool thorough; /* also compact regions that have little to gain */
	size_t eden_wanted; /* if less than this is free afterwards, sparse regions become eden */
};

/* Decides where each block goes, and what becomes of each region. Reads only side tables. */
void compact_plan(const struct compaction *compaction);
/* Where the plan puts an object. For the pointers that are in no slot. */
uintptr_t compact_forward(uintptr_t object);
/* Updates every slot, moves the objects, and remembers the cards that will point to eden. */
void compact_move(void);
/* Frees the empty regions, and hands the others to their spaces. */
void compact_finish(void);
