// SPDX-License-Identifier: MIT
#include "concurrent/referrers.h"
#include "concurrent/relocation_set.h"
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

/* Only a list's first chunk may be partly filled. Links are indexes, and 0 is none. */
struct chunk {
	uint32_t pages[CHUNK_PAGES];
	uint32_t next;
};

struct slice {
	uint32_t first, count;
	uint32_t highest; /* page in the list: scans go by address, so most need no search */
};

static struct {
	struct chunk *chunks;
	struct slice *slices;
	size_t used, capacity, mapped_size;
} lists;

bool referrers_open(size_t set_size)
{
	size_t slices = set_size / SLICE_SIZE;

	lists.used = 1;
	lists.capacity = min_size(slices * CHUNKS_PER_SLICE + SPARE_CHUNKS, UINT32_MAX);
	lists.mapped_size = lists.capacity * sizeof(struct chunk) + slices * sizeof(struct slice);
	lists.chunks = os_map(lists.mapped_size);
	if (lists.chunks)
		lists.slices = (struct slice *)&lists.chunks[lists.capacity];
	return lists.chunks;
}

void referrers_close(void)
{
	os_unmap(lists.chunks, lists.mapped_size);
	lists.chunks = NULL;
}

static struct slice *slice_of(uintptr_t address)
{
	return &lists.slices[relocation_offset(region_of(address)->relocation, address) /
			     SLICE_SIZE];
}

static size_t in_first_chunk(const struct slice *slice)
{
	return (slice->count - 1) % CHUNK_PAGES + 1;
}

static bool is_listed(const struct slice *slice, uint32_t page)
{
	size_t count = in_first_chunk(slice);

	if (page >= slice->highest)
		return slice->count && page == slice->highest;
	for (size_t index = slice->first; index; index = lists.chunks[index].next) {
		while (count--)
			if (lists.chunks[index].pages[count] == page)
				return true;
		count = CHUNK_PAGES;
	}
	return false;
}

static void add(uintptr_t slot, uintptr_t target)
{
	struct slice *slice = slice_of(target);
	uint32_t page = (slot - heap.base) / OS_PAGE_SIZE;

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
	const struct slice *slice = slice_of(address);
	size_t count = in_first_chunk(slice);

	for (size_t index = slice->first; index; index = lists.chunks[index].next) {
		for (size_t i = 0; i < count; i++)
			visit(heap.base + lists.chunks[index].pages[i] * OS_PAGE_SIZE);
		count = CHUNK_PAGES;
	}
}

static void hold_around(uintptr_t address)
{
	uintptr_t object = object_around(address);

	if (object)
		relocation_hold(object);
}

bool referrers_scan_pending(struct range targets, void (*visit)(uintptr_t slot, uintptr_t target))
{
	struct region *cursor = heap.regions;
	struct card_scanner scanner = { .reader = &cycle_cards, .next_region = &cursor };
	struct gray *gray = gray_begin(targets);

	while (card_scan_for_relocation(&scanner, gray)) {
		for (const uintptr_t *slot = gray->entries; slot < gray->top; slot++) {
			/* Beside the program it may have changed, which the barrier will report. */
			uintptr_t value = slot_load(*slot), target = address_of(value);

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
	if (restart)
		cards_take(&cycle_cards);
	return referrers_scan_pending(relocation_set_span(), add);
}
