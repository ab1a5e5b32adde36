// SPDX-License-Identifier: MIT
#include "trace/cell_scan.h"
#include "heap/cell_layout.h"

/* A chunk is what one call of a filter reads. */
enum { CHUNK_SLOTS = BITS_PER_WORD, FEW_SLOTS = 8 };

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

/*
 * Scans these words of a chunk, where few lead to work. Cells that survived together lie together,
 * and mostly point to each other. So vector compares drop the words that point into *near, and with
 * them most of the look-ups. Returns whether a word was left that points to an unreached cell.
 */
static force_inline bool scan_chunk(struct tracer *tracer, uintptr_t start, enum slot_width width,
				    uint64_t hits, struct range *near)
{
	bool may_end = tracer->may_be_filled && cell_page_of(start)->scan == SCAN_ALL;
	bool is_useful = false;

	if (__builtin_popcountll(hits) > FEW_SLOTS) {
		uintptr_t own = start + __builtin_ctzll(hits) * width;

		if (!range_contains(*near, own + 1))
			*near = reached_around(tracer->unreached, cell_granule(own));
		hits &= slots_filter(start, width, CHUNK_SLOTS, tracer->gray->wanted) &
			~slots_filter(start, width, CHUNK_SLOTS, *near);
	}
	for (; hits; hits &= hits - 1) {
		uintptr_t word = start + __builtin_ctzll(hits) * width;
		size_t offset = (slot_load(word, width) & tracer->address_mask) - tracer->base;

		if (may_end)
			reach_cell_before(tracer, offset);
		if (is_unreached(tracer, offset)) {
			reach_if_pointer(tracer, word, width, offset);
			is_useful = true;
		}
	}
	return is_useful;
}

/* A granule has one such word, or two. */
static force_inline bool scan_words(struct tracer *tracer, uintptr_t start, enum slot_width width,
				    uint64_t granules, struct range *near)
{
	bool is_useful = false;

	if (bit_mask(tracer->shift) == width)
		return scan_chunk(tracer, start, width, granules, near);
	for (; granules; granules >>= CHUNK_SLOTS / 2, start += CHUNK_SLOTS * width)
		is_useful |= scan_chunk(tracer, start, width, bits_doubled(granules), near);
	return is_useful;
}

/* Scans the granules that have these bits in one word of the tables. */
static force_inline bool scan_granules(struct tracer *tracer, size_t word, uint64_t bits,
				       struct range *near)
{
	uintptr_t start = tracer->base + (word * BITS_PER_WORD << tracer->shift);
	bool is_useful = false;

	if (!bits)
		return false;
	if (!has_narrow_slots(tracer))
		return scan_words(tracer, start, SLOT_WIDE, bits, near);

	enum cell_scan scan = cell_page_of(start)->scan;

	if (scan_width(scan) == SLOT_WIDE)
		is_useful |= scan_words(tracer, start, SLOT_WIDE, bits, near);
	if (scan_width(scan) == SLOT_NARROW || !scan_has_one_width(scan))
		is_useful |= scan_words(tracer, start, SLOT_NARROW, bits, near);
	return is_useful;
}

static force_inline void scan_part(struct gray *gray, struct range part, unsigned int shift)
{
	struct tracer tracer = tracer_for(gray, shift);
	struct range near = { 0 };
	struct range granules = cell_granules(part);

	for (size_t at = align_down(granules.start, BITS_PER_WORD); at < granules.end;
	     at += BITS_PER_WORD)
		scan_granules(&tracer, at / BITS_PER_WORD,
			      ALL_BITS << left_of(granules.start, at) &
				      ALL_BITS >> left_of(at + BITS_PER_WORD, granules.end),
			      &near);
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

	if (!young_bits || !load_acquire(cells.blocks[page - cells.pages[page].back].is_claimed))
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
static force_inline bool scan_card(struct tracer *tracer, uintptr_t card, uintptr_t next,
				   struct range *near)
{
	const size_t granules = card_size() >> tracer->shift;
	const size_t first = cell_granule(card) / BITS_PER_WORD,
		     ahead = cell_granule(next) / BITS_PER_WORD;
	const uint64_t part = granules >= BITS_PER_WORD ?
				      ALL_BITS :
				      (bit_mask(granules) - 1)
					      << cell_granule(card) % BITS_PER_WORD;
	bool is_useful = false;

	for (size_t i = 0; i * BITS_PER_WORD < granules; i++) {
		uint64_t bits =
			readable(sources(tracer->unreached, first + i) & part, first + i, card);

		if (part == ALL_BITS)
			prefetch_sources(tracer, ahead + i);
		is_useful |= scan_granules(tracer, first + i, bits, near);
	}
	return is_useful;
}

static force_inline size_t scan_cards(struct gray *gray, struct card_batch batch,
				      unsigned int shift)
{
	struct tracer tracer = tracer_for(gray, shift);
	struct range near = { 0 };
	size_t useful = 0;

	while (batch.bits) {
		uintptr_t next, card = card_batch_pop(&batch, &next);

		useful += scan_card(&tracer, card, next, &near);
	}
	return useful;
}

size_t cell_scan_cards(struct gray *gray, struct card_batch batch)
{
	return WITH_GRANULE_SHIFT(scan_cards, gray, batch);
}
