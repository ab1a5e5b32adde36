// SPDX-License-Identifier: MIT
#include "heap/regions.h"
#include "space/young/young.h"
#include "trace/compact.h"

/*
 * Where one pool's next block goes. It walks the pool's own regions in the order in which their
 * blocks are placed, so it never passes the block in hand: at worst that lands where it is.
 */
struct cursor {
	struct region *walked; /* the last of the pool's regions that it entered */
	struct region *region; /* that one, or a fresh one */
	uintptr_t top, limit;
	uintptr_t resume; /* the end of the pinned objects at `limit`; 0 at the region's end */
};

/* The granules by which a block's last object reaches into later blocks. */
static size_t overhang(size_t block)
{
	size_t count = 0;

	if (!(heap.marks[block] >> (BITS_PER_WORD - 1)))
		return 0;
	/* A region's first granule is never marked, which ends the search. */
	for (;; count += BITS_PER_WORD) {
		block++;

		uint64_t others = ~heap.marks[block] | heap.starts[block];

		if (others)
			return count + __builtin_ctzll(others);
	}
}

static size_t first_start(size_t block)
{
	return block * BITS_PER_WORD + __builtin_ctzll(heap.starts[block]);
}

/* The bytes of the objects that start in a block. */
static size_t block_size(size_t block)
{
	return (__builtin_popcountll(heap.marks[block]) + overhang(block)) * GRANULE -
	       marked_before(first_start(block));
}

static void find_limit(struct cursor *cursor)
{
	size_t end = region_granules(cursor->region).end / BITS_PER_WORD;
	size_t block = cursor->region->has_pins ? granule_of(cursor->top) / BITS_PER_WORD : end;

	/* The block that `top` lies in may be the one that was just passed. */
	while (block < end && (heap.destinations[block] != BLOCK_PINNED ||
			       first_start(block) < granule_of(cursor->top)))
		block++;
	if (block == end) {
		cursor->limit = region_cells(cursor->region).end;
		cursor->resume = 0;
		return;
	}

	size_t last = block * BITS_PER_WORD + floor_log2(heap.marks[block]) + overhang(block);

	cursor->limit = object_at(first_start(block)) - HEADER_SIZE;
	cursor->resume = object_at(last + 1) - HEADER_SIZE;
}

static struct region *next_destination(struct cursor *cursor, const struct region *source)
{
	struct region *next = cursor->walked ? cursor->walked + 1 : heap.regions;

	while (!(next = region_next(next, SMALL_KINDS))->collected || next->holds != source->holds)
		next++;

	/* While there is room, old objects are kept out of the young regions' end of the heap. */
	struct region *fresh = region_is(next, YOUNG_KINDS) && region_is(source, YOUNG_KINDS) ?
				       region_take(REGION_OLD, 0) :
				       NULL;

	if (!fresh)
		return cursor->walked = next;
	fresh->vacated = true;
	return fresh;
}

static void place_block(struct cursor *cursor, const struct region *source, size_t block)
{
	size_t size = block_size(block);

	while (!cursor->region || cursor->limit - cursor->top < size) {
		if (!cursor->region || !cursor->resume) {
			cursor->region = next_destination(cursor, source);
			cursor->resume = region_cells(cursor->region).start;
		}
		cursor->top = cursor->resume;
		find_limit(cursor);
	}
	heap.destinations[block] = cursor->top + HEADER_SIZE - marked_before(first_start(block));
	cursor->region->filled = true;
	cursor->top += size;
}

/* Leaves region->live at what stays in place. */
static void place_region(struct cursor *cursor, struct region *region)
{
	struct range words = region_words(region);

	if (!region->live)
		return;
	region->live = 0;
	for (size_t block = words.start; block < words.end; block++) {
		if (heap.destinations[block] == BLOCK_PINNED)
			region->live += block_size(block);
		else if (heap.starts[block])
			place_block(cursor, region, block);
	}
}

static bool is_worth_compacting(const struct region *region, const struct compaction *compaction)
{
	if (!compaction->moving || region->holds & HOLDS_FIXED || region->dormant_bytes)
		return false;
	return compaction->thorough || region_is(region, YOUNG_KINDS) ||
	       region->live < heap.region_size / 16 * 15;
}

static bool could_be_eden(const struct region *region)
{
	return region->live && !region->filled && !(region->holds & HOLDS_FIXED) &&
	       !region->dormant_bytes && region_suits_eden(region);
}

/*
 * Sparse young regions stay young. Sparse old ones become young if their gaps would otherwise lie
 * idle: when nothing is ever promoted into them, or when pins leave eden too few regions.
 */
static void choose_eden(size_t wanted)
{
	size_t room = regions_available() << heap.region_shift;

	for_each_region(region, SMALL_KINDS) {
		region->becomes_eden = region_is(region, YOUNG_KINDS) && could_be_eden(region);
		if (region->becomes_eden || (!region->live && !region->filled))
			room += heap.region_size - region->live;
	}
	for_each_region(region, KIND(REGION_OLD))
		if (could_be_eden(region) && room < wanted) {
			region->becomes_eden = true;
			room += heap.region_size - region->live;
		}
}

void compact_plan(const struct compaction *compaction)
{
	struct cursor cursors[HOLDS_COMBINATIONS] = { 0 };

	for_each_region(region, SMALL_KINDS)
		region->collected = is_worth_compacting(region, compaction);
	for_each_region(region, SMALL_KINDS)
		if (region->collected)
			place_region(&cursors[region->holds], region);
	choose_eden(compaction->eden_wanted);
}
