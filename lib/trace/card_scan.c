// SPDX-License-Identifier: MIT
/*
 * Most words of a page-sized card are of no interest, so values are filtered first, and only a hit
 * costs a look at the object that it lies in.
 *
 * Other workers promote into the same regions meanwhile. A copy has no start bit until it is whole,
 * so it either reads as free memory or has its slots queued a second time; both are harmless,
 * because the worker that made it queues them too. Beside the program, a word may change after it
 * was read; its card is then harvested again.
 */
#include "trace/card_scan.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "os/filter.h"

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

static inline void push_if_slot(const struct card_scanner *scanner, struct gray *gray,
				uintptr_t word)
{
	size_t index = (word - scanner->object) / sizeof(void *);

	if (!header_lists_slots(scanner->header))
		object_each_slot_in(scanner->object, scanner->header,
				    (struct range){ word, word + sizeof(void *) }, push, gray);
	else if (index < HEADER_SLOT_WORDS && scanner->header >> (HEADER_SLOTS_SHIFT + index) & 1)
		gray_push(gray, word);
}

/* Returns the group of candidates that the word points into, if that is to be remembered. */
typedef uint8_t word_visitor(struct card_scanner *scanner, struct gray *gray, uintptr_t word);

static force_inline uint8_t consider_for_evacuation(struct card_scanner *scanner, struct gray *gray,
						    uintptr_t word)
{
	uintptr_t value = address_of(READ_ONCE(*heap_word(word)));

	if (!range_contains(gray->wanted, value))
		return 0;
	if (!region_of(value)->collected)
		return region_of(value)->group;
	/* What ambiguous words point into has been pinned. */
	if (!(value & 1) && !scanner->is_ambiguous && find_object(scanner, word))
		push_if_slot(scanner, gray, word);
	return 0;
}

static force_inline uint8_t consider_for_marking(struct card_scanner *scanner, struct gray *gray,
						 uintptr_t word)
{
	/* A white object's slots are all read when it is reached. */
	if (unlikely(is_white(gray->wanted, address_of(READ_ONCE(*heap_word(word)))) ||
		     scanner->is_ambiguous) &&
	    find_object(scanner, word) && !is_white(gray->wanted, scanner->object))
		push_if_slot(scanner, gray, word);
	return 0;
}

/* Returns whether it queued a slot. */
static force_inline bool scan_card(struct card_scanner *scanner, struct gray *gray, uintptr_t start,
				   word_visitor *consider)
{
	size_t card_size = (size_t)1 << cards.shift;
	size_t words = min_size(card_size / sizeof(void *), BITS_PER_WORD);
	const uintptr_t *top = gray->top;
	uint8_t groups = 0;

	for (uintptr_t part = start; part < start + card_size; part += words * sizeof(void *))
		for (uint64_t hits = filter(heap_word(part), words, gray->wanted); hits;
		     hits &= hits - 1)
			groups |= consider(scanner, gray,
					   part + __builtin_ctzll(hits) * sizeof(void *));
	/* One worker has the whole region. */
	if (groups)
		heap.groups[(start - heap.base) / OS_PAGE_SIZE] |= groups;
	scanner->cards_scanned++;
	scanner->cards_with_pointers += gray->top != top;
	return gray->top != top;
}

/* Looks only at regions with cards: another may be in the hands of an allocating thread. */
static bool begin_next_region(struct card_scanner *scanner)
{
	for (struct region *region; (region = region_claim(scanner->next_region, OLD_KINDS));) {
		struct range range = region_range(region);
		size_t first = card_of(range.start), end = card_of(range.end);

		if (bitmap_next_set(scanner->table, first, end) == end)
			continue;
		/* What is alive in it gets traced. */
		if (region->collected && region->kind == REGION_OLD) {
			bitmap_clear_range(scanner->table, first, end);
			continue;
		}
		scanner->rest = range;
		scanner->is_ambiguous = region->holds & HOLDS_AMBIGUOUS;
		scanner->searched = region_granules(region).start;
		scanner->object = scanner->object_end = 0;
		if (region_is(region, LARGE_KINDS)) {
			scanner->object = large_object_of(region);
			scanner->header = *header_of(scanner->object);
			scanner->object_end =
				scanner->object + region_of(scanner->object)->large_size;
		}
		return true;
	}
	return false;
}

/* One word of cards: few enough that their slots are still in the cache when they are visited. */
static force_inline bool step(struct card_scanner *scanner, struct gray *gray,
			      word_visitor *consider, bool keep_busy_cards)
{
	size_t first, last;

	do {
		if (!range_size(scanner->rest) && !begin_next_region(scanner))
			return false;
		last = card_of(scanner->rest.end);
		first = bitmap_next_set(scanner->table, card_of(scanner->rest.start), last);
		scanner->rest.start = heap.base + (first << cards.shift);
	} while (first == last);

	size_t word_start = align_down(first, BITS_PER_WORD);
	size_t end = min_size(word_start + BITS_PER_WORD, last);

	scanner->rest.start = heap.base + (end << cards.shift);
	for (uint64_t bits = bitmap_take(scanner->table, first, end); bits; bits &= bits - 1) {
		uintptr_t start = heap.base + ((word_start + __builtin_ctzll(bits)) << cards.shift);

		if (scan_card(scanner, gray, start, consider) && keep_busy_cards)
			card_remember(start);
	}
	return true;
}

bool card_scan_for_evacuation(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, consider_for_evacuation, cards.keeps_busy_cards);
}

bool card_scan_for_marking(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, consider_for_marking, false);
}
