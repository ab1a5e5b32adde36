// SPDX-License-Identifier: MIT
/*
 * Most words of a page-sized card are of no interest, so values are filtered first, and only a hit
 * costs a look at the object that it lies in.
 *
 * Other workers promote into the same regions meanwhile. A copy has no start bit until it is whole,
 * so it either reads as free memory or has its slots queued a second time; both are harmless,
 * because the worker that made it queues them too.
 */
#include "trace/card_scan.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "os/filter.h"

/* Small enough that the slots are still in the cache, and all fit on the stack, when drained. */
#define STEP_BYTES (64 * KIB)

static word_filter *filter;

void card_scan_init(void)
{
	filter = filter_choose();
}

/* Whether the word lies in an object. Words are asked about in address order. */
static inline bool find_object(struct card_scanner *scanner, uintptr_t word)
{
	if (word >= scanner->object_end) {
		size_t end = granule_of(word) + 1;
		size_t start = bitmap_last_set(heap.starts, scanner->searched, end);

		scanner->searched = end;
		if (start == end)
			return false;
		/* Pairs with the release in starts_flush. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		scanner->object = object_at(start);
		scanner->header = *header_of(scanner->object);
		scanner->object_end =
			scanner->object + object_size(scanner->object, scanner->header);
	}
	return word >= scanner->object && word < scanner->object_end;
}

static force_inline void push(uintptr_t slot, void *gray)
{
	gray_push(gray, slot);
}

static inline void consider(struct card_scanner *scanner, struct gray *gray, uintptr_t word)
{
	uintptr_t value = READ_ONCE(*heap_word(word));

	if (!points_into(gray->wanted, value) || !region_of(value)->collected ||
	    !find_object(scanner, word))
		return;

	size_t index = (word - scanner->object) / sizeof(void *);

	if (!header_lists_slots(scanner->header))
		object_each_slot_in(scanner->object, scanner->header,
				    (struct range){ word, word + sizeof(void *) }, push, gray);
	else if (index < HEADER_SLOT_WORDS && scanner->header >> (HEADER_SLOTS_SHIFT + index) & 1)
		gray_push(gray, word);
}

static void scan_card(struct card_scanner *scanner, struct gray *gray, size_t card)
{
	size_t card_size = (size_t)1 << cards.shift;
	size_t words = min_size(card_size / sizeof(void *), BITS_PER_WORD);
	uintptr_t start = heap.base + card * card_size;
	const uintptr_t *top = gray->top;

	for (uintptr_t part = start; part < start + card_size; part += words * sizeof(void *))
		for (uint64_t hits = filter(heap_word(part), words, gray->wanted); hits;
		     hits &= hits - 1)
			consider(scanner, gray, part + __builtin_ctzll(hits) * sizeof(void *));
	scanner->cards_scanned++;
	scanner->cards_with_pointers += gray->top != top;
}

static bool begin_next_region(struct card_scanner *scanner)
{
	struct region *region;

	do
		region = region_claim(scanner->next_region, OLD_KINDS);
	while (region && !region_is_tracked(region));
	if (!region)
		return false;
	scanner->rest = region_range(region);
	scanner->searched = region_granules(region).start;
	scanner->object = scanner->object_end = 0;
	if (region_is(region, LARGE_KINDS)) {
		scanner->object = large_object_of(region);
		scanner->header = *header_of(scanner->object);
		scanner->object_end = scanner->object + region_of(scanner->object)->large_size;
	}
	return true;
}

bool card_scan_step(struct card_scanner *scanner, struct gray *gray)
{
	for (;;) {
		if (!range_size(scanner->rest) && !begin_next_region(scanner))
			return false;

		size_t last = card_of(scanner->rest.end);
		size_t first = bitmap_next_set(cards.dirty, card_of(scanner->rest.start), last);
		size_t end = min_size(first + (STEP_BYTES >> cards.shift), last);

		scanner->rest.start = heap.base + (end << cards.shift);
		if (first == last)
			continue;
		for_each_set_bit(card, cards.dirty, first, end)
			scan_card(scanner, gray, card);
		bitmap_clear_range(cards.dirty, first, end);
		return true;
	}
}
