// SPDX-License-Identifier: MIT
/*
 * The pause of a step of relocation. A page whose planned slots may be out of date, or that must
 * not be revoked, is queued to be scanned again.
 */
#include "concurrent/batch.h"
#include "concurrent/referrers.h"
#include "concurrent/relocate.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "weak/samples.h"

#include <string.h>

/* A system call may be at work in a pinned object, or a thread be asleep on a futex there. */
static void pin(uintptr_t object, void *unused)
{
	uintptr_t end = object + object_size(object, *header_of(object));

	(void)unused;
	relocation_hold(object);
	for (size_t i = first_repair_from(object - HEADER_SIZE);
	     i < batch->repair_count && batch->repairs[i].page < end; i++)
		cards_queue(&cycle_cards, page_range(batch->repairs[i].page));
}

/* Keeps the repairs whose pages are as they were planned. The others are scanned again. */
static void sift_repairs(void)
{
	size_t kept = 0;

	for (size_t i = 0; i < batch->repair_count; i++) {
		uintptr_t page = batch->repairs[i].page;

		/* A large object may have died. Cards tell of every pointer in its successor. */
		if (!region_is_tracked(region_of(page)) ||
		    region_of(page)->changed_hands_at - batch->planned_at <=
			    heap.collections - batch->planned_at)
			continue;
		if (cards_any_queued(&cycle_cards, page_range(page)))
			cards_queue(&cycle_cards, page_range(page));
		else
			batch->repairs[kept++] = batch->repairs[i];
	}
	batch->repair_count = kept;
}

/* No slot may change before the scan is through: a later card may hold its target in place. */
static void note_late_slot(uintptr_t slot, uintptr_t target)
{
	if (batch->slot_count < MAX_SLOTS)
		batch->slots[batch->slot_count++] = slot;
	else
		relocation_hold(target);
}

/* Drops the movers that must stay after all, and places the rest. Returns their bytes. */
static size_t build_forwarding_table(void)
{
	size_t first = forwarding_index(batch->slices.start), count = 0, bytes = 0;

	memset(&batch->forwarding[first], 0,
	       (forwarding_index(batch->slices.end - 1) + 1 - first) *
		       sizeof(batch->forwarding[0]));
	for (size_t i = 0; i < batch->mover_count; i++) {
		struct mover mover = batch->movers[i];
		uintptr_t object = mover.from + HEADER_SIZE;
		typeof(&batch->forwarding[0]) entry = &batch->forwarding[forwarding_index(object)];

		if (relocation_is_held(object))
			continue;
		if (!entry->movers)
			entry->before = count;
		entry->movers |= bit_mask(object / GRANULE);
		mover.offset = bytes;
		bytes += mover.size;
		batch->movers[count++] = mover;
	}
	batch->mover_count = count;
	return bytes;
}

/* To the rest of the library, the copies are the objects from now on. */
static void move_start_bits(size_t bytes)
{
	struct start_writer starts = { 0 };
	struct range used = { batch->destination.start, batch->destination.start + bytes };

	for (size_t i = 0; i < batch->mover_count; i++) {
		bitmap_clear(heap.starts, granule_of(batch->movers[i].from));
		starts_add(&starts, used.start + batch->movers[i].offset + HEADER_SIZE);
	}
	starts_flush(&starts);
	old_declare(batch->destination, used.end);
	batch->destination = used;
	batch->region->live -= min_size(bytes, batch->region->live);
	old_count_as_idle(batch->region, heap.region_size - batch->region->live);
	/* They may point to young objects, and into the rest of the set. */
	if (bytes && region_is_tracked(batch->region)) {
		cards_note(&young_cards, used);
		cards_note_arrival(used);
	}
}

static force_inline void update_slot(uintptr_t slot, enum slot_width width, void *unused)
{
	uintptr_t value = slot_load(slot, width);

	(void)unused;
	if (forwarded(value) != value)
		slot_store(slot, width, forwarded(value));
}

static void update_object(uintptr_t object)
{
	object_each_slot(object, *header_of(object), update_slot, NULL);
}

static void update_unrevoked(size_t planned_slots)
{
	for (size_t i = planned_slots; i < batch->slot_count; i++)
		update_slot(packed_slot(batch->slots[i]), packed_width(batch->slots[i]), NULL);
	for_each_start(granule, batch->slices)
		update_object(object_at(granule));
	for_each_region(region, YOUNG_KINDS)
		for_each_young_object(object, region)
			update_object(object);
	notes_forward(&samples, forwarded);
}

struct relocation_step relocate_start(root_source *roots)
{
	struct relocation_step step = { .may_revoke = !batch->needs_pause };
	size_t planned_slots = batch->slot_count;

	cards_take_copy(&cycle_cards);
	if (!trace_roots(roots, gray_begin(heap_range()), OLD_KINDS, pin, pin))
		batch->mover_count = 0;
	sift_repairs();

	/* An untyped word may point into the last object, or just past it. */
	struct range targets = { batch->slices.start, max_size(batch->end + 1, batch->slices.end) };
	bool is_through = referrers_scan_queued(targets, note_late_slot);

	ASSERT(is_through);
	step.bytes = build_forwarding_table();
	move_start_bits(step.bytes);
	if (step.bytes)
		update_unrevoked(planned_slots);
	step.pages = batch->repair_count + step.bytes / OS_PAGE_SIZE;
	batch->region = NULL;
	return step;
}
