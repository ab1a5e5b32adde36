// SPDX-License-Identifier: MIT
/*
 * Workers take regions in address order. Each updates its region's slots, which reads only side
 * tables, and then moves the objects. Their destinations are in regions that were taken earlier, so
 * waiting for those to be vacated cannot deadlock.
 */
#include "heap/cards.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/workers.h"
#include "trace/compact.h"

#include <string.h>

static inline uintptr_t new_address(uintptr_t object)
{
	size_t granule = granule_of(object);
	uintptr_t destination = heap.destinations[granule / BITS_PER_WORD];

	return destination <= BLOCK_PINNED ? object : destination + marked_before(granule);
}

uintptr_t compact_forward(uintptr_t object)
{
	return region_of(object)->collected ? new_address(object) : object;
}

static void remember_new_slot(uintptr_t holder, uintptr_t slot)
{
	uintptr_t moved = compact_forward(holder);

	if (!region_of(moved)->becomes_eden)
		card_remember(slot - holder + moved);
}

static force_inline void update_slot(uintptr_t slot, enum slot_width width, void *holder)
{
	uintptr_t value = slot_load(slot, width), target = address_of(value);

	if (!range_contains(heap_range(), target))
		return;
	if (is_ambiguous(slot)) {
		if (region_of(target)->becomes_eden)
			card_remember(slot);
		return;
	}
	if (value & 1)
		return;

	const struct region *region = region_of(target);
	uintptr_t moved = region->collected ? new_address(target) : target;

	if (moved != target)
		slot_store(slot, width, value - target + moved);
	else if (unlikely(region->becomes_eden))
		remember_new_slot((uintptr_t)holder, slot);
}

static void update_large(const struct region *region)
{
	uintptr_t object = large_object_of(region);
	uint64_t header = *header_of(object);

	object_each_slot_in(object, header,
			    range_overlap(region_range(region), object_range(object, header)),
			    update_slot, (void *)object);
}

static void update_small(const struct region *region)
{
	struct range words = region_words(region);

	for (size_t word = words.start; word < words.end; word++)
		for (uint64_t bits = heap.starts[word]; bits; bits &= bits - 1) {
			uintptr_t object = object_at_bit(word, bits);

			object_each_slot(object, *header_of(object), update_slot, (void *)object);
		}
}

/* Adjacent cells with one distance to go are moved in one call. */
struct mover {
	uintptr_t from, to;
	size_t size;
	struct start_writer starts;
};

static void flush_run(struct mover *mover)
{
	if (mover->from != mover->to)
		memmove(heap_memory(mover->to), heap_memory(mover->from), mover->size);
	mover->size = 0;
}

static void move_block(struct mover *mover, const struct region *region, size_t word)
{
	uint64_t bits = heap.starts[word];
	uintptr_t to = new_address(object_at_bit(word, bits)) - HEADER_SIZE;
	unsigned int steps = 0;

	/* Acquire: the other worker is done with that region's memory and start bits. */
	while (region_of(to) != region && !load_acquire(region_of(to)->vacated))
		os_spin(&steps);
	heap.starts[word] = 0;
	for (; bits; bits &= bits - 1) {
		uintptr_t from = object_at_bit(word, bits) - HEADER_SIZE;
		size_t size = header_cell_size(*header_at(from));

		if (from != mover->from + mover->size || to != mover->to + mover->size) {
			flush_run(mover);
			mover->from = from;
			mover->to = to;
		}
		starts_add(&mover->starts, to + HEADER_SIZE);
		mover->size += size;
		to += size;
	}
}

static void move_objects(struct region *region)
{
	struct range words = region_words(region);
	struct mover mover = { 0 };

	for (size_t word = words.start; word < words.end; word++)
		if (heap.destinations[word] > BLOCK_PINNED)
			move_block(&mover, region, word);
	flush_run(&mover);
	starts_flush(&mover.starts);
	store_release(region->vacated, true);
}

static void compact_region(struct region *region)
{
	/* A fresh destination: what arrives there has been updated already. */
	if (region->vacated)
		return;
	if (!(region->holds & HOLDS_NO_POINTERS))
		(region_is(region, LARGE_KINDS) ? update_large : update_small)(region);
	if (region->collected)
		move_objects(region);
}

void compact_move(void)
{
	workers_each_region(USED_KINDS, compact_region);
}

static void settle(struct region *region)
{
	struct range granules = region_granules(region), words = region_words(region);
	bool is_empty = !region->live && !region->filled, becomes_eden = region->becomes_eden;

	bitmap_clear_range(heap.marks, granules.start, granules.end);
	/* No card tells of the pointers to a large object now. */
	region->is_reclaim_candidate = false;
	if (region->kind == REGION_LARGE)
		return;
	if (region->collected || region->has_pins)
		memset(&heap.destinations[words.start], BLOCK_STAYS,
		       range_size(words) * sizeof(*heap.destinations));
	region->collected = region->has_pins = region->vacated = false;
	region->filled = region->becomes_eden = false;
	if (is_empty) {
		region_free(region);
	} else if (becomes_eden) {
		eden_adopt(region);
	} else {
		if (region->kind != REGION_OLD)
			region_convert(region, REGION_OLD);
		old_sweep(region);
	}
}

void compact_finish(void)
{
	workers_each_region(USED_KINDS & ~KIND(REGION_LARGE_TAIL), settle);
}
