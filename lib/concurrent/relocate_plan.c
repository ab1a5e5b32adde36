// SPDX-License-Identifier: MIT
/* Does beside the program all of a step that need not wait for its pause. */
#include "concurrent/batch.h"
#include "concurrent/referrers.h"
#include "concurrent/relocate.h"
#include "concurrent/relocation_set.h"
#include "heap/cards.h"
#include "heap/slots.h"
#include "space/old/old.h"
#include "thread/background.h"
#include "thread/workers.h"

#include <errno.h>

#define MAX_SLICE_OBJECTS (SLICE_SIZE / GRANULE)

struct batch *batch;

static struct {
	size_t done; /* the bytes of the set's first region that earlier steps have covered */
	size_t pages, own_pages; /* that refer to the batch: outside its region, and inside */
	size_t bytes;
	size_t holder_end; /* of the last slot's object; an offset, which pins nothing */
	bool holder_asks;
} plan;

int relocate_open(void)
{
	if (!batch)
		batch = os_map(sizeof(*batch));
	return batch ? 0 : fail(ENOMEM, "no memory for the tables of relocation");
}

/*
 * A listed page may have been freed since, and a large object be half made there now. All that was
 * stored in a region that is newer than the last pause, the next one will harvest.
 */
static bool is_scannable(const struct region *region)
{
	return KIND(load_acquire(region->kind)) & OLD_KINDS && region_is_tracked(region) &&
	       region->changed_hands_at != heap.collections;
}

static void note_page(uintptr_t page)
{
	if (!is_scannable(region_of(page)) || cards_any_queued(&cycle_cards, page_range(page)))
		return;
	cards_queue(&cycle_cards, page_range(page));
	++*(region_of(page) == batch->region ? &plan.own_pages : &plan.pages);
}

static void add_slice(struct range slice)
{
	size_t count = batch->mover_count;

	for_each_start(granule, slice) {
		uintptr_t object = object_at(granule);
		uint64_t header = *header_of(object);

		batch->end = object + object_size(object, header);
		if (relocation_is_held(object))
			continue;
		batch->needs_pause |= header_asks_program(header);
		batch->movers[batch->mover_count++] =
			(struct mover){ object - HEADER_SIZE, header_cell_size(header), 0 };
		plan.bytes += header_cell_size(header);
	}
	if (batch->mover_count > count)
		referrers_each(slice.start, note_page);
	batch->slices.end = slice.end;
}

static bool has_room_for(struct range slice, size_t pages)
{
	size_t referrers = referrers_count(slice.start);

	return referrers <= MAX_REFERRERS && plan.pages + referrers <= MAX_REFERRING_PAGES &&
	       plan.pages + plan.own_pages / 4 + referrers / 2 + plan.bytes / OS_PAGE_SIZE <
		       pages &&
	       plan.bytes < range_size(region_cells(batch->region)) / 8 &&
	       batch->mover_count + MAX_SLICE_OBJECTS <= MAX_MOVERS;
}

/* Takes slices until the step is full. The first with something to move is taken at any cost. */
static void choose_slices(struct region *region, size_t pages)
{
	struct range range = region_range(region);

	batch->region = region;
	batch->planned_at = heap.collections;
	batch->needs_pause = false;
	batch->mover_count = plan.pages = plan.own_pages = plan.bytes = 0;
	for (uintptr_t start = range.start + plan.done; start < range.end; start += SLICE_SIZE) {
		struct range slice = { start, start + SLICE_SIZE };

		if (!batch->mover_count)
			batch->slices.start = slice.start;
		else if (!has_room_for(slice, pages))
			break;
		if (referrers_count(slice.start) <= MAX_REFERRERS)
			add_slice(slice);
	}
}

/* The pause scans every noted card. */
static void leave_to_pause(uintptr_t page)
{
	cards_note(&cycle_cards, page_range(page));
}

/*
 * The region's own pages are never revoked, since movers are copied from them. Those that hold only
 * objects of the batch need no scan: the pause visits the ones that stay.
 */
static void leave_own_pages_to_pause(void)
{
	struct range range = region_range(batch->region);
	struct range inside = { align_up(batch->movers[0].from, OS_PAGE_SIZE), batch->slices.end };

	for (uintptr_t page = range.start; page < range.end; page += OS_PAGE_SIZE) {
		if (!cards_any_queued(&cycle_cards, page_range(page)))
			continue;
		cards_unqueue(&cycle_cards, page_range(page));
		/* The header of the next slice's first object is no slot. */
		if (page < inside.start || page >= inside.end)
			leave_to_pause(page);
	}
}

/* The search is long in a medium array, so its result serves all the slots of an object. */
static bool asks_program(uintptr_t slot)
{
	if (slot - heap.base >= plan.holder_end) {
		uintptr_t object = object_around(slot + 1);

		plan.holder_end = object + object_size(object, *header_of(object)) - heap.base;
		plan.holder_asks = header_asks_program(*header_of(object));
	}
	return plan.holder_asks;
}

/* Slots come in address order. */
static void note_slot(uintptr_t slot, uintptr_t target)
{
	uintptr_t page = align_down(slot, OS_PAGE_SIZE);

	(void)target;
	/* The kernel may be using a fixed object, and only a pause can tell a union's slots. */
	if (region_of(slot)->holds & HOLDS_FIXED || batch->slot_count == MAX_SLOTS / 2 ||
	    asks_program(slot)) {
		leave_to_pause(page);
		return;
	}
	if (!batch->repair_count || batch->repairs[batch->repair_count - 1].page != page)
		batch->repairs[batch->repair_count++] =
			(struct repair){ .page = page, .first_slot = batch->slot_count };
	batch->repairs[batch->repair_count - 1].slot_count++;
	batch->slots[batch->slot_count++] = slot;
}

/* Each huge page takes long the first time. These three return false if they had to yield. */
static bool expect_in_range(struct range range)
{
	size_t piece = min_size(range_size(range), OS_HUGE_PAGE_SIZE);

	for (; range_size(range) && !background_should_yield(); range.start += piece)
		barrier_expect_revocation(heap.barrier, range.start, piece);
	return !range_size(range);
}

static bool expect_in_region(struct region *region)
{
	/* The barrier may have forgotten, as after a fork. */
	if (region->expects_revocation)
		return expect_in_range(region_range(region));
	for (unsigned int steps = 0; !spin_try_lock(&workers_prefault_lock); os_spin(&steps))
		if (background_should_yield())
			return false;
	region->expects_revocation = expect_in_range(region_range(region));
	spin_unlock(&workers_prefault_lock);
	return region->expects_revocation;
}

static bool expect_revocation(void)
{
	struct region *last = region_of(batch->destination.start);
	bool is_on_time = expect_in_region(last);

	for (size_t i = 0; is_on_time && i < batch->repair_count; i++)
		if (region_of(batch->repairs[i].page) != last) {
			last = region_of(batch->repairs[i].page);
			is_on_time = expect_in_region(last);
		}
	return is_on_time;
}

/* The cards that were queued stay so, which does no harm. */
static void drop_plan(void)
{
	if (batch->region && range_size(batch->destination))
		old_declare(batch->destination, batch->destination.start);
	batch->region = NULL;
}

enum plan_result relocate_plan(size_t pages, bool will_revoke)
{
	for (;;) {
		if (relocation_set_is_empty())
			return PLAN_SET_IS_DONE;
		choose_slices(relocation_set_first(), pages);
		if (batch->mover_count)
			break;
		batch->region = NULL;
		plan.done = 0;
		relocation_set_finish_first();
		if (background_should_yield())
			return PLAN_YIELDED;
	}
	leave_own_pages_to_pause();
	batch->slot_count = batch->repair_count = plan.holder_end = 0;
	batch->destination = (struct range){ 0 };
	if (referrers_scan_queued(batch->slices, note_slot)) {
		batch->destination = old_reserve(batch->region->holds, plan.bytes);
		if (!range_size(batch->destination)) {
			relocate_abandon();
			return PLAN_SET_IS_DONE;
		}
		if (!will_revoke || expect_revocation()) {
			plan.done = batch->slices.end - region_range(batch->region).start;
			return PLAN_MADE;
		}
	}
	drop_plan();
	return PLAN_YIELDED;
}

void relocate_abandon(void)
{
	if (relocation_set_is_empty())
		return;
	drop_plan();
	plan.done = 0;
	relocation_set_abandon();
}
