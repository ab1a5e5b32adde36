/* SPDX-License-Identifier: MIT */
/*
 * The young generation: eden and two survivor spaces, each a budget of bytes.
 *
 * A pinned object stays young where it is, and its region becomes eden again: allocation flows
 * around such residents, so a pin costs only its own space. Callers hold the heap lock, or are the
 * workers of a pause.
 */
#pragma once
#include "heap/object.h"

struct young {
	size_t eden_size, survivor_size;
	size_t survivor_limit; /* its size, or more if it may overflow */
	size_t eden_used; /* with residents and what allocation skipped */
	size_t survivor_used;
	size_t resident_bytes;
	unsigned int survivor_index; /* which of the two spaces holds the survivors */
};

extern struct young young;

enum eden_result {
	EDEN_TAKEN,
	EDEN_USED_UP,
	EDEN_NO_REGION, /* its budget is not used up, but the heap is */
	EDEN_TOO_BROKEN, /* its next few gaps are too small for this request */
};

/*
 * Both hand out from `least` to `most` bytes, not zeroed, that hold no object until written. With
 * `insist`, eden is searched past its budget, however many gaps that wastes.
 */
enum eden_result eden_take(size_t least, size_t most, bool insist, struct range *taken);
struct range survivor_take(size_t least, size_t most); /* empty if the space is full */

/* Declares the cells from taken.start up to `top` as objects. */
void survivor_commit(struct range taken, uintptr_t top);

/*
 * Starts a collection: ends allocation, and empties both counts. Each young region must then be
 * freed, made old, or passed to eden_adopt.
 */
void young_begin_collection(void);

/*
 * In a pause that has harvested, in place of a collection: makes every young region old as it is,
 * with its dead objects. Returns the bytes of those objects.
 */
size_t tenure_in_place(void);

/* The first resident, or first object of a buffer, from this cell on; or 0. */
uintptr_t young_next_start(const struct region *region, uintptr_t cell);

static inline uintptr_t young_object_after(const struct region *region, uintptr_t object)
{
	uintptr_t cell = object - HEADER_SIZE + header_cell_size(*header_of(object));

	return cell < region->top && *header_at(cell) ? cell + HEADER_SIZE :
							young_next_start(region, cell);
}

/* A young region's objects, dead ones too. No thread may be allocating in it. */
#define for_each_young_object(object, region)                                                 \
	for (uintptr_t object = young_next_start(region, region_cells(region).start); object; \
	     (object) = young_object_after(region, object))

/* Whether residents leave enough of a region to make it worth keeping as eden. */
static inline bool region_suits_eden(const struct region *region)
{
	return region->live < heap.region_size / 8 * 5;
}

/* Makes a region eden. Its residents, region->live bytes of them, have start bits. */
void eden_adopt(struct region *region);
/* Makes it old instead, before allocation has reached it. */
void eden_disown(struct region *region);
