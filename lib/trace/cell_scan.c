// SPDX-License-Identifier: MIT
#include "trace/cell_scan.h"
#include "heap/cell_layout.h"

/* A chunk is what one call of a filter reads. */
enum { CHUNK_SLOTS = BITS_PER_WORD, FEW_SLOTS = 8, CHUNKS_OF_REST = 7 };
/* One word of the tables adds three chunks at most. */
enum { MANY_CANDIDATES = 256, MOST_CANDIDATES = MANY_CANDIDATES + 3 * CHUNK_SLOTS };

/*
 * Scans memory in which few words lead to work. Whether one does is a bit that is seldom in the
 * cache, and so is the description of its target's page. So words pass in crowds through three
 * loops, each of which fetches for the next.
 */
struct sieve {
	uintptr_t start; /* of that memory */
	struct range near; /* it has no unreached cell */
	unsigned int rest; /* chunks, until `near` is tried again */
	size_t count;
	uint32_t *candidates; /* packed slots, less `start`: on a stack, addresses would be roots */
	size_t useful_cards, last_useful;
};

struct cell_scan_state cell_scan;

bool cell_scan_accepts(size_t offset, size_t first)
{
	if (!is_valid_offset(offset - first * CELL_GRANULE))
		return false;
	if (cell_scan.listener)
		cell_scan.listener->note(cell_scan.listener, granule_address(first));
	return true;
}

static force_inline void reach(uintptr_t address, void *argument)
{
	struct tracer *tracer = argument;

	if (is_unreached(tracer, address - tracer->base))
		reach_offset(tracer, address - tracer->base);
}

no_inline void cell_scan_described(struct gray *gray, struct range cell, struct range part)
{
	struct tracer tracer = tracer_for(gray, heap.granule_shift);

	cell_each_value(cell, part, reach, &tracer);
}

/* For a word that leads to work if it is a pointer. Only then does it pay to find out. */
static force_inline void reach_if_pointer(struct tracer *tracer, uintptr_t word,
					  enum slot_width width, size_t offset)
{
	const struct cell_page *page = &tracer->pages[(word - tracer->base) >> OS_PAGE_SHIFT];

	if (page->scan == (width == SLOT_WIDE ? SCAN_BY_BIN : SCAN_NARROW_BY_BIN)) {
		size_t first = cell_first_granule(page, (word - tracer->base) >> tracer->shift,
						  tracer->shift);
		size_t index = (word - tracer->base - (first << tracer->shift)) / width;

		if (index >= BITS_PER_WORD || !(cells.bins[page->bin].slot_words >> index & 1))
			return;
	} else if (!scan_takes_every_word(page->scan)) {
		cell_scan_described(tracer->gray, cell_around(word),
				    slot_range(align_down(word, SLOT_WIDE), SLOT_WIDE));
		return;
	}
	if (page->scan == SCAN_ALL || !(offset & 1))
		reach_offset(tracer, offset);
}

/* The memory around a granule that has no unreached cell, as far as that is quickly seen. */
static struct range reached_around(const uint64_t *unreached, size_t granule)
{
	size_t from = left_of(granule, PAGE_GRANULES);
	size_t before = bitmap_last_set(unreached, from, granule);
	size_t end = min_size(granule + 2 * PAGE_GRANULES, cell_granule(heap_range().end));
	size_t after = bitmap_next_set(unreached, granule, end);

	/* The cell may be stolen from a worker that has yet to store its mark. */
	if (after == granule)
		return (struct range){ 0 };
	/* Its very start would be just past a cell that may be unreached. */
	return (struct range){ granule_address(before < granule ? before + 1 : from) + 1,
			       granule_address(after) };
}

static force_inline enum slot_width candidate_width(const struct tracer *tracer, uint32_t candidate)
{
	return has_narrow_slots(tracer) ? packed_width(candidate) : SLOT_WIDE;
}

/*
 * Each loop reads the word again, and must check it again. If the program has stored there in
 * between, then its card will be scanned once more: so it does not matter which value counts.
 */
static force_inline size_t target_offset(const struct tracer *tracer, uintptr_t word,
					 enum slot_width width)
{
	return (slot_load(word, width) & (width == SLOT_WIDE ? tracer->address_mask : ALL_BITS)) -
	       tracer->base;
}

static force_inline bool has_unreached_bit(const struct tracer *tracer, size_t offset)
{
	return offset - tracer->low < tracer->span &&
	       bitmap_test(tracer->unreached, offset >> tracer->shift);
}

static force_inline void sieve_candidates(struct tracer *tracer, struct sieve *sieve)
{
	uint32_t *candidates = sieve->candidates;
	size_t count = 0;

	for (size_t i = 0; i < sieve->count; i++) {
		size_t offset = target_offset(tracer, sieve->start + packed_slot(candidates[i]),
					      candidate_width(tracer, candidates[i]));

		if (unlikely(has_unreached_bit(tracer, offset))) {
			fetch_page(tracer, offset);
			candidates[count++] = candidates[i];
		}
	}
	for (size_t i = 0; i < count; i++) {
		uintptr_t word = sieve->start + packed_slot(candidates[i]);
		enum slot_width width = candidate_width(tracer, candidates[i]);
		size_t offset = target_offset(tracer, word, width);

		if (!has_unreached_bit(tracer, offset))
			continue;
		reach_if_pointer(tracer, word, width, offset);

		size_t card = align_down(word - tracer->base, card_size());

		sieve->useful_cards += card != sieve->last_useful;
		sieve->last_useful = card;
	}
	sieve->count = 0;
}

/*
 * Cells that survived together lie together, and mostly point to each other. There a vector compare
 * spares most of the look-ups.
 */
static force_inline uint64_t without_near(const struct tracer *tracer, uintptr_t start,
					  enum slot_width width, uint64_t hits, struct sieve *sieve)
{
	uintptr_t own = start + (size_t)__builtin_ctzll(hits) * width;

	if (sieve->rest) {
		sieve->rest--;
		return hits;
	}
	if (!range_contains(sieve->near, own + 1))
		sieve->near = reached_around(tracer->unreached, cell_granule(own));

	uint64_t near = hits & slots_filter(start, width, CHUNK_SLOTS, sieve->near);

	if (__builtin_popcountll(near) < FEW_SLOTS)
		sieve->rest = CHUNKS_OF_REST;
	return hits ^ near;
}

/* Adds the candidates among these words of a chunk. */
static force_inline void scan_chunk(struct tracer *tracer, uintptr_t start, enum slot_width width,
				    uint64_t hits, struct sieve *sieve)
{
	const bool may_end = tracer->may_be_filled && cell_page_of(start)->scan == SCAN_ALL;
	const uint32_t first = slot_pack(start - sieve->start, width);
	size_t count = sieve->count;

	if (__builtin_popcountll(hits) > FEW_SLOTS)
		hits &= slots_filter(start, width, CHUNK_SLOTS, tracer->gray->wanted);
	if (__builtin_popcountll(hits) > FEW_SLOTS)
		hits = without_near(tracer, start, width, hits, sieve);
	for (uint64_t left = unlikely(may_end) ? hits : 0; left; left &= left - 1)
		reach_cell_before(
			tracer,
			target_offset(tracer, start + __builtin_ctzll(left) * width, width));
	for (; hits; hits &= hits - 1) {
		size_t place = (size_t)__builtin_ctzll(hits) * width;
		size_t offset = target_offset(tracer, start + place, width);

		if (unlikely(offset - tracer->low >= tracer->span))
			continue;
		sieve->candidates[count] = first + place;
		count += fetch_if_candidate(tracer, offset);
	}
	sieve->count = count;
}

/* A granule has one such word, or two. */
static force_inline void scan_words(struct tracer *tracer, uintptr_t start, enum slot_width width,
				    uint64_t granules, struct sieve *sieve)
{
	if (bit_mask(tracer->shift) == width) {
		scan_chunk(tracer, start, width, granules, sieve);
		return;
	}
	for (; granules; granules >>= CHUNK_SLOTS / 2, start += CHUNK_SLOTS * width)
		scan_chunk(tracer, start, width, bits_doubled(granules), sieve);
}

/* Scans the granules that have these bits in one word of the tables. */
static force_inline void scan_granules(struct tracer *tracer, size_t word, uint64_t bits,
				       struct sieve *sieve)
{
	uintptr_t start = tracer->base + (word * BITS_PER_WORD << tracer->shift);

	if (!bits)
		return;

	enum cell_scan scan = has_narrow_slots(tracer) ? cell_page_of(start)->scan : SCAN_SLOTS;

	if (scan_width(scan) == SLOT_WIDE)
		scan_words(tracer, start, SLOT_WIDE, bits, sieve);
	if (scan_width(scan) == SLOT_NARROW || !scan_has_one_width(scan))
		scan_words(tracer, start, SLOT_NARROW, bits, sieve);
	if (sieve->count >= MANY_CANDIDATES)
		sieve_candidates(tracer, sieve);
}

static force_inline void scan_part(struct gray *gray, struct range part, unsigned int shift)
{
	struct tracer tracer = tracer_for(gray, shift);
	uint32_t candidates[MOST_CANDIDATES];
	struct sieve sieve = { align_down(part.start, OS_PAGE_SIZE), .candidates = candidates };
	struct range granules = cell_granules(part);

	for (size_t at = align_down(granules.start, BITS_PER_WORD); at < granules.end;
	     at += BITS_PER_WORD)
		scan_granules(&tracer, at / BITS_PER_WORD,
			      ALL_BITS << left_of(granules.start, at) &
				      ALL_BITS >> left_of(at + BITS_PER_WORD, granules.end),
			      &sieve);
	sieve_candidates(&tracer, &sieve);
}

void cell_scan_words(struct gray *gray, struct range part)
{
	WITH_GRANULE_SHIFT(scan_part, gray, part);
}

/* The granules of one word of the tables whose cells count as sources, if they can be read. */
static force_inline uint64_t sources(const uint64_t *unreached, size_t word)
{
	/* Acquire: see claim() in space/cells/blocks.c. */
	uint64_t used = load_acquire(cells.used[word]);

	if (unlikely(cells.white_are_dead))
		used &= ~heap.white[word];
	if (cell_scan.skips_young)
		used &= ~READ_ONCE(cells.young[word]);
	return used & ~READ_ONCE(unreached[word]);
}

/* Those of a claimed block's young cells that are yet to be handed out may hold anything. */
static force_inline uint64_t readable(uint64_t bits, size_t word, uintptr_t card)
{
	uint64_t young_bits = heap.is_paused ? 0 : bits & READ_ONCE(cells.young[word]);
	size_t page = page_number(card);

	if (!young_bits ||
	    !load_acquire(cells.blocks[page - READ_ONCE(cells.pages[page].back)].is_claimed))
		return bits;
	cards_note(cell_scan.cards, (struct range){ card, card + 1 });
	return bits & ~young_bits;
}

static force_inline void prefetch_sources(const struct tracer *tracer, size_t word)
{
	const size_t span = 8 * CACHE_LINE, granules = span >> tracer->shift;
	uint64_t bits = sources(tracer->unreached, word);

	for (size_t at = 0; at < BITS_PER_WORD; at += granules)
		if (bits >> at << (BITS_PER_WORD - granules)) {
			uintptr_t start =
				tracer->base + ((word * BITS_PER_WORD + at) << tracer->shift);

#pragma GCC unroll 8
			for (size_t line = 0; line < span; line += CACHE_LINE)
				prefetch(start + line);
		}
}

/* `next` is the card that will be scanned after it, or the same. */
static force_inline void scan_card(struct tracer *tracer, uintptr_t card, uintptr_t next,
				   struct sieve *sieve)
{
	const size_t granules = card_size() >> tracer->shift;
	const size_t first = cell_granule(card) / BITS_PER_WORD,
		     ahead = cell_granule(next) / BITS_PER_WORD;
	const uint64_t part = granules >= BITS_PER_WORD ?
				      ALL_BITS :
				      (bit_mask(granules) - 1)
					      << cell_granule(card) % BITS_PER_WORD;

	for (size_t i = 0; i * BITS_PER_WORD < granules; i++) {
		uint64_t bits =
			readable(sources(tracer->unreached, first + i) & part, first + i, card);

		if (part == ALL_BITS)
			prefetch_sources(tracer, ahead + i);
		scan_granules(tracer, first + i, bits, sieve);
	}
}

static force_inline size_t scan_cards(struct gray *gray, struct card_batch batch,
				      unsigned int shift)
{
	struct tracer tracer = tracer_for(gray, shift);
	uint32_t candidates[MOST_CANDIDATES];
	struct sieve sieve = { batch.base, .candidates = candidates };

	while (batch.bits) {
		uintptr_t next, card = card_batch_pop(&batch, &next);

		scan_card(&tracer, card, next, &sieve);
	}
	sieve_candidates(&tracer, &sieve);
	return sieve.useful_cards;
}

size_t cell_scan_cards(struct gray *gray, struct card_batch batch)
{
	return WITH_GRANULE_SHIFT(scan_cards, gray, batch);
}
