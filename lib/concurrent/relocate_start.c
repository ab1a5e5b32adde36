// SPDX-License-Identifier: MIT
/* The pause of a step of relocation. */
#include "heap/cards.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "os/os.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/post_pause.h"
#include "concurrent/batch.h"
#include "concurrent/referrers.h"
#include "concurrent/relocate.h"
#include "concurrent/relocation_set.h"

#include <string.h>

static size_t planned_slots;

/* Its planned slots may be out of date, or it must not be revoked. */
static void rescan(struct range pages)
{
	cards_queue(&cycle_cards, pages);
}

/* A system call may be at work in a pinned object, or a thread be asleep on a futex there. */
static void pin(uintptr_t object, void *unused)
{
	uintptr_t end = object + object_size(object, *header_of(object));
	size_t first = 0;

	(void)unused;
	relocation_hold(object);
	for (size_t last = batch->repair_count; first < last;) {
		size_t middle = (first + last) / 2;

		if (batch->repairs[middle].page + OS_PAGE_SIZE <= object - HEADER_SIZE)
			first = middle + 1;
		else
			last = middle;
	}
	for (; first < batch->repair_count && batch->repairs[first].page < end; first++)
		rescan((struct range){ batch->repairs[first].page,
				       batch->repairs[first].page + OS_PAGE_SIZE });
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
			rescan((struct range){ page, page + OS_PAGE_SIZE });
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
	old_declare(batch->region->holds, batch->destination, used.end);
	batch->destination = used;
	batch->region->live -= min_size(bytes, batch->region->live);
	old_count_as_idle(batch->region, heap.region_size - batch->region->live);
	/* They may point to young objects, and into the rest of the set. */
	if (bytes && region_is_tracked(batch->region)) {
		cards_note(&young_cards, used);
		cards_note_arrival(used);
	}
}

static force_inline void update_slot(uintptr_t slot, void *unused)
{
	uintptr_t value = slot_load(slot);

	(void)unused;
	if (forwarded(value) != value)
		slot_store(slot, forwarded(value));
}

static void update_object(uintptr_t object)
{
	object_each_slot(object, *header_of(object), update_slot, NULL);
}

static void update_unrevoked(void)
{
	for (size_t i = planned_slots; i < batch->slot_count; i++)
		update_slot(batch->slots[i], NULL);
	for_each_start(granule, batch->slices)
		update_object(object_at(granule));
	for_each_region(region, YOUNG_KINDS)
		young_each_object(region, update_object);
}

/* The destination's whole pages, which hold no other object. */
static struct range destination_pages(void)
{
	uintptr_t start = align_up(batch->destination.start, OS_PAGE_SIZE);
	uintptr_t end = align_down(batch->destination.end, OS_PAGE_SIZE);

	return start < end ? (struct range){ start, end } :
			     (struct range){ batch->destination.end, batch->destination.end };
}

struct relocation_step relocate_start(root_source *roots)
{
	struct relocation_step step = { .may_revoke = !batch->needs_pause };

	cards_take_copy(&cycle_cards);
	planned_slots = batch->slot_count;
	if (!trace_roots(roots, gray_begin(heap_range()), OLD_KINDS, pin, pin))
		batch->mover_count = 0;
	sift_repairs();
	/* An untyped word may point into the last object, or just past it. */
	ASSERT(referrers_scan_pending(
		(struct range){ batch->slices.start, max_size(batch->end + 1, batch->slices.end) },
		note_late_slot));
	step.bytes = build_forwarding_table();
	move_start_bits(step.bytes);
	if (step.bytes)
		update_unrevoked();
	step.pages = batch->repair_count + step.bytes / OS_PAGE_SIZE;
	batch->region = NULL;
	return step;
}

static void fill_in_place(uintptr_t start, uintptr_t end)
{
	batch_fill((struct range){ start, end }, heap_memory(start));
}

static void repair_in_place(size_t first)
{
	for (size_t i = first; i < batch->repair_count; i++) {
		if (i + PREFETCH_DEPTH < batch->repair_count)
			prefetch(batch->slots[batch->repairs[i + PREFETCH_DEPTH].first_slot]);
		batch_repair(&batch->repairs[i], heap_memory(batch->repairs[i].page));
	}
	batch->repair_count = first;
}

void relocate_finish(void)
{
	fill_in_place(batch->destination.start, batch->destination.end);
	repair_in_place(0);
}

static void add_destination_pages(struct range pages)
{
	size_t count = range_size(pages) / OS_PAGE_SIZE, at = batch->repair_count;

	ASSERT(count <= MAX_DESTINATION_PAGES);
	for (; at && batch->repairs[at - 1].page >= pages.start; at--)
		batch->repairs[at - 1 + count] = batch->repairs[at - 1];
	for (size_t i = 0; i < count; i++)
		batch->repairs[at + i] = (struct repair){ .page = pages.start + i * OS_PAGE_SIZE };
	batch->repair_count += count;
}

void relocate_finish_concurrently(void)
{
	struct range pages = destination_pages();

	fill_in_place(batch->destination.start, pages.start);
	fill_in_place(pages.end, batch->destination.end);
	add_destination_pages(pages);
	for (size_t i = 0; i < batch->repair_count; i++)
		batch->revoked[i] = (void *)batch->repairs[i].page;

	ptrdiff_t taken = pgc_barrier_revoke(heap.barrier, batch->revoked, batch->repair_count);

	ASSERT(taken >= 0);
	repair_in_place(taken);
	post_pause_dispatch(batch_serve);
}
