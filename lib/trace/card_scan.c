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
#include "heap/regions.h"
#include "heap/slots.h"
#include "thread/background.h"

/* The marker cannot yield within a step. */
#define MARKING_STEP (32 * KIB)
#define LOOKAHEAD (4 * MIB)

/* A constant in each copy of the scan. */
enum purpose { FOR_EVACUATION, FOR_MARKING, FOR_RELOCATION, FOR_REFINEMENT };

static inline void set_object(struct card_scanner *scanner, uintptr_t object)
{
	scanner->header = *header_of(object);
	scanner->object = object_range(object, scanner->header);
}

/* Whether the word lies in an object. Words are asked about in address order. */
static inline bool find_object(struct card_scanner *scanner, uintptr_t word)
{
	if (word >= scanner->object.end) {
		size_t end = granule_of(word) + 1;
		size_t start = bitmap_last_set(heap.starts, scanner->searched, end);

		scanner->searched = end;
		if (start == end)
			return false;
		/* Pairs with the release in starts_flush. */
		(void)load_acquire(heap.starts[start / BITS_PER_WORD]);
		set_object(scanner, object_at(start));
	}
	return word >= scanner->object.start && word < scanner->object.end;
}

static force_inline bool push_if_slot(const struct card_scanner *scanner, struct gray *gray,
				      uintptr_t word, enum slot_width width)
{
	if (!object_has_slot(scanner->object, scanner->header, word, width))
		return false;
	gray_push(gray, slot_pack(word, width));
	return true;
}

/* Returns whether it queued a slot that points to a young object. */
static force_inline bool visit_word(struct card_scanner *scanner, struct gray *gray, uintptr_t word,
				    enum slot_width width, enum purpose purpose)
{
	switch (purpose) {
	case FOR_EVACUATION:
		/* What ambiguous words point into has been pinned. */
		if (scanner->is_ambiguous || !find_object(scanner, word))
			break;

		/* Only now: before, it may have been a hole's, and a copy may have replaced it. */
		uintptr_t value = slot_load(word, width);

		return points_into(gray->wanted, value) &&
		       push_if_slot(scanner, gray, word, width) &&
		       region_of(address_of(value))->kind != REGION_OLD;
	case FOR_MARKING:
		/* A white object's slots are all read when it is reached. */
		if (find_object(scanner, word) && !is_white(gray->wanted, scanner->object.start))
			push_if_slot(scanner, gray, word, width);
		break;
	case FOR_RELOCATION:
		if (find_object(scanner, word))
			push_if_slot(scanner, gray, word, width);
		break;
	case FOR_REFINEMENT:
		card_remember(word);
	}
	return false;
}

/* Of the 64 aligned words at `part`, many that the marker can ignore, found without a branch. */
static force_inline uint64_t idle_for_marking(uintptr_t part, enum slot_width width)
{
	const struct region *region = region_of(part);

	/* What has become old in place during marking mostly points to its neighbours. */
	if (!region->was_whitened)
		return slots_filter(part, width, BITS_PER_WORD, region_range(region));

	/*
	 * Dead objects mostly point to each other. The sum carries each white bit on to the next
	 * start. An object that is allocated in between later gets its stores later, too.
	 */
	size_t word = granule_of(part) / BITS_PER_WORD, shift = granule_of(part) % BITS_PER_WORD;
	uint32_t white = READ_ONCE(heap.white[word]) >> shift;
	uint32_t inner = ~READ_ONCE(heap.starts[word]) >> shift;

	uint64_t idle = bits_doubled(white | (inner & ~(inner + (white << 1))));

	return width == SLOT_NARROW ? bits_doubled(idle) : idle;
}

/*
 * Whether a pointer with this offset in the heap is worth finding its slot. Most hits of the filter
 * are not, and which ones is unpredictable, so this takes no branch.
 */
static force_inline bool passes(uintptr_t offset, uint8_t *groups, enum purpose purpose)
{
	const struct region *region = &heap.regions[offset >> heap.region_shift];

	switch (purpose) {
	case FOR_EVACUATION:
		*groups |= region->group;
		return region->collected;
	case FOR_MARKING:
		return bitmap_test(heap.white, offset / GRANULE);
	case FOR_RELOCATION:
		return region->relocation;
	default:
		return (int)region_is(region, YOUNG_KINDS) |
		       READ_ONCE(region->is_reclaim_candidate);
	}
}

static force_inline uint64_t sift(uintptr_t part, enum slot_width width, uint64_t hits,
				  uint8_t *groups, enum purpose purpose)
{
	const struct range range = heap_range();
	const size_t first = range.start - heap.base;
	uint64_t passed = 0;

	for (; hits; hits &= hits - 1) {
		unsigned int index = __builtin_ctzll(hits);
		/* The word may have changed since the filter read it. */
		uintptr_t offset =
			first + min_size(address_of(slot_peek_at(part, width, index)) - range.start,
					 range_size(range) - 1);

		passed |= (uint64_t)passes(offset, groups, purpose) << index;
	}
	return passed;
}

/* A bit for each of so many words, 64 at most, that is worth a visit. */
static force_inline uint64_t candidates(const struct card_scanner *scanner, const struct gray *gray,
					uintptr_t part, enum slot_width width, size_t words,
					uint8_t *groups, enum purpose purpose)
{
	uint64_t hits = slots_filter(part, width, words, gray->wanted);

	if (purpose == FOR_MARKING && hits && words == BITS_PER_WORD)
		hits &= ~idle_for_marking(part, width);

	uint64_t passed = sift(part, width, hits, groups, purpose);

	/* An ambiguous word may point into the middle of an object. */
	return scanner->is_ambiguous ? hits : passed;
}

/* Visits the `wide` candidates among so many words, and the narrow ones, in address order. */
static force_inline bool visit_both_widths(struct card_scanner *scanner, struct gray *gray,
					   uintptr_t part, size_t words, uint64_t wide,
					   uint8_t *groups, enum purpose purpose)
{
	const size_t step = min_size(words, BITS_PER_WORD / 2);
	bool has_young = false;

	for (size_t done = 0; done < words; done += step) {
		uintptr_t start = part + done * SLOT_WIDE;
		uint64_t narrow =
			candidates(scanner, gray, start, SLOT_NARROW, 2 * step, groups, purpose);
		uint64_t whole = bits_doubled(wide >> done) & ALL_BITS / 3; /* at even places */

		for (uint64_t hits = narrow | whole; hits; hits &= hits - 1) {
			unsigned int index = __builtin_ctzll(hits);
			uintptr_t word = start + (size_t)index * SLOT_NARROW;

			if (narrow >> index & 1)
				has_young |= visit_word(scanner, gray, word, SLOT_NARROW, purpose);
			if (whole >> index & 1)
				has_young |= visit_word(scanner, gray, word, SLOT_WIDE, purpose);
		}
	}
	return has_young;
}

static force_inline void scan_card(struct card_scanner *scanner, struct gray *gray, uintptr_t start,
				   size_t next_distance, bool is_narrow, enum purpose purpose)
{
	size_t size = card_size();
	size_t words = min_size(size / SLOT_SIZE, BITS_PER_WORD);
	const uintptr_t *top = gray->top;
	bool has_young = false;
	uint8_t groups = 0;

	for (uintptr_t part = start; part < start + size; part += words * SLOT_SIZE) {
		/* The processor's own prefetching ends with each page. */
		for (size_t line = 0; line < words * SLOT_SIZE; line += CACHE_LINE)
			prefetch(part + next_distance + line);

		uint64_t hits = candidates(scanner, gray, part, SLOT_WIDE, words, &groups, purpose);

		if (is_narrow) {
			has_young |= visit_both_widths(scanner, gray, part, words, hits, &groups,
						       purpose);
			continue;
		}
		for (; hits; hits &= hits - 1)
			has_young |=
				visit_word(scanner, gray, part + __builtin_ctzll(hits) * SLOT_SIZE,
					   SLOT_WIDE, purpose);
	}
	/* One worker has the whole region. */
	if (groups)
		heap.groups[(start - heap.base) / OS_PAGE_SIZE] |= groups;
	scanner->counts.cards_scanned++;
	scanner->counts.cards_with_pointers += gray->top != top;
	scanner->counts.busy_cards += has_young;
}

/* Looks only at regions with cards: another may be in the hands of an allocating thread. */
static bool begin_next_region(struct card_scanner *scanner)
{
	for (struct region *region; (region = region_claim(scanner->next_region, OLD_KINDS));) {
		struct range range = region_range(region);

		if (!cards_any_queued(scanner->reader, range))
			continue;
		/* What is alive in it gets traced. */
		if (region->collected && region->kind == REGION_OLD) {
			cards_unqueue(scanner->reader, range);
			continue;
		}
		scanner->rest = range;
		scanner->is_ambiguous = region->holds & HOLDS_AMBIGUOUS;
		scanner->searched = region_granules(region).start;
		scanner->object = (struct range){ 0 };
		if (region_is(region, LARGE_KINDS))
			set_object(scanner, large_object_of(region));
		return true;
	}
	return false;
}

/* Scattered cards come one to a batch. Returns a guess at the next to be scanned, or the same. */
static uintptr_t card_after_batch(const struct card_scanner *scanner, uintptr_t card)
{
	struct range ahead = { card + card_size(), min_size(card + LOOKAHEAD, heap_range().end) };
	struct range next = cards_next_queued(scanner->reader, ahead);

	return range_size(next) ? next.start : card;
}

/* One batch, so that its slots are still in the cache when they are visited. */
static force_inline bool step(struct card_scanner *scanner, struct gray *gray, enum purpose purpose)
{
	bool must_yield = purpose == FOR_MARKING || purpose == FOR_REFINEMENT;
	size_t most = must_yield ? MARKING_STEP / card_size() : BITS_PER_WORD;
	struct card_batch batch;

	do {
		if (!range_size(scanner->rest) && !begin_next_region(scanner))
			return false;
		batch = cards_dequeue(scanner->reader, &scanner->rest, most);
	} while (!batch.bits);
	if (scanner->reader == &young_cards)
		scanner->counts.repeated_cards += cards_count_repeated(batch);
	while (batch.bits) {
		uintptr_t next, card = card_batch_pop(&batch, &next);

		if (!batch.bits)
			next = card_after_batch(scanner, card);
		fetch_bit(heap.starts, next);
		if (heap.is_narrow)
			scan_card(scanner, gray, card, next - card, true, purpose);
		else
			scan_card(scanner, gray, card, next - card, false, purpose);
	}
	return true;
}

bool card_scan_for_evacuation(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, FOR_EVACUATION);
}

bool card_scan_for_marking(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, FOR_MARKING);
}

bool card_scan_for_relocation(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, FOR_RELOCATION);
}

/* Only a pause makes a young object old, and what is stored after the harvest is reported again. */
bool card_scan_refine(size_t *count)
{
	struct region *next_region = heap.regions;
	struct card_scanner scanner = { .reader = &young_cards, .next_region = &next_region };
	struct gray *gray = gray_begin(heap_range());

	while (!background_should_yield() && step(&scanner, gray, FOR_REFINEMENT))
		;
	*count += scanner.counts.cards_scanned;
	return !background_should_yield();
}
