// SPDX-License-Identifier: MIT
#include "concurrent/referrers.h"
#include "heap/cards.h"
#include "heap/slots.h"
#include "thread/background.h"
#include "trace/card_scan.h"

enum {
	CHUNK_PAGES = 15,
	/* A sixteenth of the set's size at most. Past that, slices count as popular. */
	CHUNKS_PER_SLICE = 8,
	SPARE_CHUNKS = 4096,
};

/* Pages and links are numbered from 1, and 0 is none. Only a list's first chunk has room left. */
struct chunk {
	uint32_t pages[CHUNK_PAGES];
	uint32_t next;
};

struct slice {
	uint32_t first, count;
	uint32_t highest; /* page in the list: scans go by address, so most need no search */
};

static struct {
	struct chunk *chunks; /* the slices follow, in the same mapping */
	struct slice *slices;
	size_t used, capacity, mapped_size;
	const struct region *lowest, *highest;
} lists;

static uint64_t *held; /* a bit for each granule of the set */
static size_t held_size;

bool referrers_open(const struct ranking *set)
{
	size_t size = set->count << heap.region_shift, slices = size / SLICE_SIZE;

	/* Only in a pause: until then a thread in relocation_hold may use the last set's table. */
	os_unmap(held, held_size);
	held_size = bitmap_bytes(size / GRANULE);
	held = os_map(held_size);
	lists.capacity = min_size(slices * CHUNKS_PER_SLICE + SPARE_CHUNKS, UINT32_MAX);
	lists.mapped_size = lists.capacity * sizeof(struct chunk) + slices * sizeof(struct slice);
	if (!held || !(lists.chunks = os_map(lists.mapped_size)))
		return false;
	lists.slices = (struct slice *)&lists.chunks[lists.capacity];
	lists.used = 1;
	lists.lowest = set->lowest;
	lists.highest = set->highest;
	cards_start(&cycle_cards);
	cards_note_all(&cycle_cards);
	return true;
}

void referrers_close(void)
{
	cards_stop(&cycle_cards);
	os_unmap(lists.chunks, lists.mapped_size);
	os_discard(held, held_size);
}

/* Where an address lies among the set's regions, if those are laid end to end. */
static size_t offset_in_set(uint32_t place, uintptr_t address)
{
	return (size_t)(place - 1) << heap.region_shift | (address & (heap.region_size - 1));
}

void relocation_hold(uintptr_t object)
{
	uint32_t place = READ_ONCE(region_of(object)->relocation);

	if (place)
		bitmap_set_atomic(held, offset_in_set(place, object) / GRANULE);
}

bool relocation_is_held(uintptr_t object)
{
	return bitmap_test(held, offset_in_set(region_of(object)->relocation, object) / GRANULE);
}

static struct slice *slice_of(uintptr_t address)
{
	return &lists.slices[offset_in_set(region_of(address)->relocation, address) / SLICE_SIZE];
}

static bool is_listed(const struct slice *slice, uint32_t page)
{
	if (page >= slice->highest)
		return page == slice->highest;
	for (size_t index = slice->first; index; index = lists.chunks[index].next)
		for (size_t i = 0; i < CHUNK_PAGES; i++)
			if (lists.chunks[index].pages[i] == page)
				return true;
	return false;
}

static void add(uintptr_t slot, uintptr_t target)
{
	struct slice *slice = slice_of(target);
	uint32_t page = (slot - heap.base) / OS_PAGE_SIZE + 1;

	if (slice->count > MAX_REFERRERS || is_listed(slice, page))
		return;
	if (slice->count % CHUNK_PAGES == 0) {
		if (slice->count == MAX_REFERRERS || lists.used == lists.capacity) {
			slice->count = MAX_REFERRERS + 1;
			return;
		}
		lists.chunks[lists.used].next = slice->first;
		slice->first = lists.used++;
	}
	lists.chunks[slice->first].pages[slice->count++ % CHUNK_PAGES] = page;
	slice->highest = max_size(slice->highest, page);
}

_Static_assert(MAX_REFERRERS % CHUNK_PAGES == 0, "a full list is noticed at a chunk's end");

size_t referrers_count(uintptr_t address)
{
	return slice_of(address)->count;
}

void referrers_each(uintptr_t address, void (*visit)(uintptr_t page))
{
	for (size_t index = slice_of(address)->first; index; index = lists.chunks[index].next)
		for (size_t i = 0; i < CHUNK_PAGES && lists.chunks[index].pages[i]; i++)
			visit(heap.base + (lists.chunks[index].pages[i] - 1) * OS_PAGE_SIZE);
}

static void hold_around(uintptr_t address)
{
	uintptr_t object = object_around(address);

	if (object)
		relocation_hold(object);
}

bool referrers_scan_queued(struct range targets, void (*visit)(uintptr_t slot, uintptr_t target))
{
	struct region *cursor = heap.regions;
	struct card_scanner scanner = { .reader = &cycle_cards, .next_region = &cursor };
	struct gray *gray = gray_begin(targets);

	while (card_scan_for_relocation(&scanner, gray)) {
		for (const uintptr_t *slot = gray->entries; slot < gray->top; slot++) {
			/* Beside the program it may have changed, which the barrier will report. */
			uintptr_t value = slot_load(packed_slot(*slot), packed_width(*slot));
			uintptr_t target = address_of(value);

			if (!range_contains(targets, target) || !region_of(target)->relocation)
				continue;
			if (is_ambiguous(*slot))
				hold_around(target);
			else if (!(value & 1))
				visit(*slot, target);
		}
		gray->top = gray->entries;
		if (background_should_yield())
			return false;
	}
	return true;
}

bool referrers_update(bool restart)
{
	struct range span = { region_range(lists.lowest).start, region_range(lists.highest).end };

	if (restart)
		cards_take(&cycle_cards);
	return referrers_scan_queued(span, add);
}
