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
#include "thread/background.h"

/* The marker cannot yield within a step. */
#define MARKING_STEP (32 * KIB)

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
		(void)load_acquire(heap.starts[start / BITS_PER_WORD]);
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

/*
 * Most hits of the filter are still of no interest, and which ones is unpredictable, so a sieve
 * takes no branch. It returns whether the address is worth finding its slot.
 */
typedef bool sieve(uintptr_t offset, uint8_t *groups);
/* Returns whether it queued a slot that points to a young object. */
typedef bool word_visitor(struct card_scanner *scanner, struct gray *gray, uintptr_t word);

static force_inline bool is_collected(uintptr_t offset, uint8_t *groups)
{
	const struct region *region = &heap.regions[offset >> heap.region_shift];

	*groups |= region->group;
	return region->collected;
}

static force_inline bool queue_for_evacuation(struct card_scanner *scanner, struct gray *gray,
					      uintptr_t word)
{
	/* What ambiguous words point into has been pinned. */
	if (scanner->is_ambiguous || !find_object(scanner, word))
		return false;

	/* Only now: before, the word may have been a hole's, and a copy may have replaced it. */
	uintptr_t value = READ_ONCE(*heap_word(word));
	const uintptr_t *top = gray->top;

	if (points_into(gray->wanted, value))
		push_if_slot(scanner, gray, word);
	return gray->top != top && region_of(address_of(value))->kind != REGION_OLD;
}

static force_inline bool may_be_white(uintptr_t offset, uint8_t *groups)
{
	(void)groups;
	return bitmap_test(heap.white, offset / GRANULE);
}

/* Of the 64 aligned words at `part`, many that the marker can ignore, found without a branch. */
static inline uint64_t idle_for_marking(uintptr_t part)
{
	const struct region *region = region_of(part);

	/* What has become old in place during marking mostly points to its neighbours. */
	if (!region->was_whitened)
		return filter(heap_word(part), BITS_PER_WORD, region_range(region));

	/*
	 * Dead objects mostly point to each other. The sum carries each white bit on to the next
	 * start. An object that is allocated in between later gets its stores later, too.
	 */
	size_t word = granule_of(part) / BITS_PER_WORD, shift = granule_of(part) % BITS_PER_WORD;
	uint32_t white = READ_ONCE(heap.white[word]) >> shift;
	uint32_t inner = ~READ_ONCE(heap.starts[word]) >> shift;

	return bits_doubled(white | (inner & ~(inner + (white << 1))));
}

static force_inline bool queue_for_marking(struct card_scanner *scanner, struct gray *gray,
					   uintptr_t word)
{
	/* A white object's slots are all read when it is reached. */
	if (find_object(scanner, word) && !is_white(gray->wanted, scanner->object))
		push_if_slot(scanner, gray, word);
	return false;
}

static force_inline bool is_relocated(uintptr_t offset, uint8_t *groups)
{
	(void)groups;
	return heap.regions[offset >> heap.region_shift].relocation;
}

static force_inline bool queue_for_relocation(struct card_scanner *scanner, struct gray *gray,
					      uintptr_t word)
{
	if (find_object(scanner, word))
		push_if_slot(scanner, gray, word);
	return false;
}

static force_inline bool may_be_young(uintptr_t offset, uint8_t *groups)
{
	const struct region *region = &heap.regions[offset >> heap.region_shift];

	(void)groups;
	return (int)region_is(region, YOUNG_KINDS) | READ_ONCE(region->is_reclaim_candidate);
}

static force_inline bool remember(struct card_scanner *scanner, struct gray *gray, uintptr_t word)
{
	(void)scanner;
	(void)gray;
	card_remember(word);
	return false;
}

/* It may lie in a hole that another worker is filling. */
static inline reads_any_memory uintptr_t read_any_word(const uintptr_t *word)
{
	return READ_ONCE(*word);
}

static force_inline uint64_t sift(const uintptr_t *words, uint64_t hits, sieve *passes,
				  uint8_t *groups)
{
	const struct range range = heap_range();
	const size_t first = range.start - heap.base;
	uint64_t passed = 0;

	for (; hits; hits &= hits - 1) {
		unsigned int index = __builtin_ctzll(hits);
		/* The word may have changed since the filter read it. */
		uintptr_t offset =
			first + min_size(address_of(read_any_word(&words[index])) - range.start,
					 range_size(range) - 1);

		passed |= (uint64_t)passes(offset, groups) << index;
	}
	return passed;
}

static force_inline void scan_card(struct card_scanner *scanner, struct gray *gray, uintptr_t start,
				   size_t next_distance, sieve *passes, word_visitor *queue)
{
	size_t size = card_size();
	size_t words = min_size(size / sizeof(void *), BITS_PER_WORD);
	const uintptr_t *top = gray->top;
	bool has_young = false;
	uint8_t groups = 0;

	for (uintptr_t part = start; part < start + size; part += words * sizeof(void *)) {
		/* The processor's own prefetching ends with each page. */
		for (size_t line = 0; line < words * sizeof(void *); line += CACHE_LINE)
			prefetch(part + next_distance + line);

		uint64_t hits = filter(heap_word(part), words, gray->wanted);

		if (passes == may_be_white && hits && words == BITS_PER_WORD)
			hits &= ~idle_for_marking(part);

		uint64_t passed = sift(heap_word(part), hits, passes, &groups);

		/* An ambiguous word may point into the middle of an object. */
		for (hits = scanner->is_ambiguous ? hits : passed; hits; hits &= hits - 1)
			has_young |=
				queue(scanner, gray, part + __builtin_ctzll(hits) * sizeof(void *));
	}
	/* One worker has the whole region. */
	if (groups)
		heap.groups[(start - heap.base) / OS_PAGE_SIZE] |= groups;
	scanner->cards_scanned++;
	scanner->cards_with_pointers += gray->top != top;
	scanner->busy_cards += has_young;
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

/* One word of cards at most, so that their slots are still in the cache when they are visited. */
static force_inline bool step(struct card_scanner *scanner, struct gray *gray, sieve *passes,
			      word_visitor *queue, size_t most_cards)
{
	size_t first, last;

	if (scanner->reader)
		scanner->table = scanner->reader->queued_bits;
	do {
		if (!range_size(scanner->rest) && !begin_next_region(scanner))
			return false;
		last = card_of(scanner->rest.end);
		first = bitmap_next_set(scanner->table, card_of(scanner->rest.start), last);
		scanner->rest.start = heap.base + (first << cards.shift);
	} while (first == last);

	size_t word_start = align_down(first, BITS_PER_WORD);
	size_t end = min_size(word_start + BITS_PER_WORD, last);

	if (most_cards < BITS_PER_WORD && bitmap_count(scanner->table, first, end) > most_cards)
		end = first + most_cards;
	scanner->rest.start = heap.base + (end << cards.shift);

	uint64_t bits = bitmap_take(scanner->table, first, end);

	if (scanner->table == cards.dirty) {
		uint64_t *seen = &cards.seen[first / BITS_PER_WORD];

		scanner->repeated_cards += __builtin_popcountll(bits & READ_ONCE(*seen));
		WRITE_ONCE(*seen, bits);
	}
	for (; bits; bits &= bits - 1) {
		uintptr_t start = heap.base + ((word_start + __builtin_ctzll(bits)) << cards.shift);
		uint64_t rest = bits & (bits - 1);
		size_t to_next = rest ? __builtin_ctzll(rest) - __builtin_ctzll(bits) : 0;

		scan_card(scanner, gray, start, to_next << cards.shift, passes, queue);
	}
	return true;
}

bool card_scan_for_evacuation(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, is_collected, queue_for_evacuation, BITS_PER_WORD);
}

bool card_scan_for_marking(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, may_be_white, queue_for_marking, MARKING_STEP >> cards.shift);
}

bool card_scan_for_relocation(struct card_scanner *scanner, struct gray *gray)
{
	return step(scanner, gray, is_relocated, queue_for_relocation, BITS_PER_WORD);
}

/* Only a pause makes a young object old, and what is stored after the harvest is reported again. */
bool card_scan_refine(size_t *count)
{
	struct region *next_region = heap.regions;
	struct card_scanner scanner = { .table = cards.dirty, .next_region = &next_region };
	struct gray *gray = gray_begin(heap_range());

	while (!background_should_yield() &&
	       step(&scanner, gray, may_be_young, remember, MARKING_STEP >> cards.shift))
		;
	*count += scanner.cards_scanned;
	return !background_should_yield();
}
