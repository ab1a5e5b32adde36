/* SPDX-License-Identifier: MIT */
/*
 * One step of relocation: some adjacent slices of the set's first region. For the files that plan,
 * start and finish it. docs/internals/relocation.md has the protocol.
 */
#pragma once
#include "heap/object.h"
#include "os/os.h"

#define MAX_REGION_WORDS (16 * MIB / GRANULE / BITS_PER_WORD)

enum {
	MAX_MOVERS = 16 * 1024,
	MAX_SLOTS = 256 * 1024,
	MAX_REFERRING_PAGES = 1024,
	MAX_DESTINATION_PAGES = PGC_MAX_REVOKED - MAX_REFERRING_PAGES,
};

/* A cell, and its place in the destination. */
struct mover {
	uintptr_t from;
	uint32_t size, offset;
};

/* A page that has slots to update, or none if it is part of the destination. */
struct repair {
	uintptr_t page;
	uint32_t first_slot, slot_count;
	bool is_done;
};

struct batch {
	struct region *region; /* NULL if no step is under way */
	struct range slices;
	uintptr_t end; /* of the last object that starts in them */
	struct range destination;
	uint32_t planned_at; /* the value of heap.collections then */
	bool needs_pause; /* the program must be asked about some mover's slots */

	size_t mover_count, slot_count, repair_count;
	struct mover movers[MAX_MOVERS]; /* in address order, like the repairs */
	struct repair repairs[PGC_MAX_REVOKED];
	uintptr_t slots[MAX_SLOTS]; /* packed */

	/* The region's forwarding table: which granules start a mover, and how many do before. */
	struct {
		uint64_t movers;
		uint32_t before;
	} forwarding[MAX_REGION_WORDS];

	void *revoked[PGC_MAX_REVOKED];
};

/* Not static data, which is a root. */
extern struct batch *batch;

static inline struct range page_range(uintptr_t page)
{
	return (struct range){ page, page + OS_PAGE_SIZE };
}

/* Visits the objects that start in a range of an old region. */
#define for_each_start(granule, range) \
	for_each_set_bit(granule, heap.starts, granule_of((range).start), granule_of((range).end))

static inline size_t forwarding_index(uintptr_t object)
{
	return (object & (heap.region_size - 1)) / GRANULE / BITS_PER_WORD;
}

/* What a slot with this value must hold afterwards. A second time, it changes nothing. */
static inline uintptr_t forwarded(uintptr_t value)
{
	uintptr_t object = address_of(value);

	if (!points_into(batch->slices, value))
		return value;

	typeof(&batch->forwarding[0]) entry = &batch->forwarding[forwarding_index(object)];
	uint64_t bit = bit_mask(object / GRANULE);

	if (!(entry->movers & bit))
		return value;

	const struct mover *mover =
		&batch->movers[entry->before + __builtin_popcountll(entry->movers & (bit - 1))];

	return value - mover->from + batch->destination.start + mover->offset;
}

/* The index of the repair whose page holds this address, or else of the next one. */
static inline size_t first_repair_from(uintptr_t address)
{
	size_t first = 0;

	for (size_t end = batch->repair_count; first < end;) {
		size_t middle = (first + end) / 2;

		if (batch->repairs[middle].page + OS_PAGE_SIZE <= address)
			first = middle + 1;
		else
			end = middle;
	}
	return first;
}
