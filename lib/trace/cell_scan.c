// SPDX-License-Identifier: MIT
#include "trace/cell_scan.h"
#include "heap/cell_layout.h"

enum { CHUNK_WORDS = 64, CHUNK_GRANULES = 32, FEW_GRANULES = 4 };

struct cell_scan_state cell_scan;

bool cell_scan_accepts(size_t offset, size_t first)
{
	if (!is_valid_offset(offset - first * GRANULE))
		return false;
	if (cell_scan.listener)
		cell_scan.listener->note(cell_scan.listener, object_at(first));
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
	struct tracer tracer = tracer_for(gray);

	cell_each_value(cell, part, reach, &tracer);
}

/* For a word that leads to work if it is a pointer. Only then does it pay to find out. */
static force_inline void reach_if_pointer(struct tracer *tracer, uintptr_t word, size_t offset)
{
	const struct cell_page *page = &tracer->pages[(word - tracer->base) >> OS_PAGE_SHIFT];

	if (page->scan == SCAN_BY_BIN) {
		size_t first = cell_first_granule(page, (word - tracer->base) / GRANULE);
		size_t index = (word - tracer->base - first * GRANULE) / SLOT_SIZE;

		if (index >= BITS_PER_WORD || !(cells.bins[page->bin].slot_words >> index & 1))
			return;
	} else if (page->scan != SCAN_ALL && page->scan != SCAN_SLOTS) {
		cell_scan_described(tracer->gray, cell_around(word), slot_range(word));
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
	return (struct range){ object_at(before < granule ? before + 1 : from) + 1,
			       object_at(after) };
}

/*
 * Scans some granules of the chunk that starts at `first`, where few words lead to work. Cells that
 * survived together lie together, and mostly point to each other. So vector compares drop the words
 * that point into *near, and with them most of the look-ups. Returns whether a word was left that
 * points to an unreached cell.
 */
static force_inline bool scan_chunk(struct tracer *tracer, size_t first, uint32_t granules,
				    struct range *near)
{
	const uintptr_t start = object_at(first);
	uint64_t hits = bits_doubled(granules);
	bool may_end =
		tracer->may_be_filled && tracer->pages[first / PAGE_GRANULES].scan == SCAN_ALL;
	bool is_useful = false;

	if (__builtin_popcount(granules) > FEW_GRANULES) {
		size_t own = first + __builtin_ctz(granules);

		if (!range_contains(*near, object_at(own) + 1))
			*near = reached_around(tracer->unreached, own);
		hits &= slots_filter(start, CHUNK_WORDS, tracer->gray->wanted) &
			~slots_filter(start, CHUNK_WORDS, *near);
	}
	for (; hits; hits &= hits - 1) {
		uintptr_t word = start + __builtin_ctzll(hits) * SLOT_SIZE;
		size_t offset = (ambiguous_load(word) & tracer->address_mask) - tracer->base;

		if (may_end)
			reach_cell_before(tracer, offset);
		if (is_unreached(tracer, offset)) {
			reach_if_pointer(tracer, word, offset);
			is_useful = true;
		}
	}
	return is_useful;
}

void cell_scan_words(struct gray *gray, struct range part)
{
	struct tracer tracer = tracer_for(gray);
	struct range near = { 0 };
	struct range granules = cell_granules(part);

	for (size_t at = align_down(granules.start, CHUNK_GRANULES); at < granules.end;
	     at += CHUNK_GRANULES)
		scan_chunk(&tracer, at,
			   UINT32_MAX << left_of(granules.start, at) &
				   UINT32_MAX >> left_of(at + CHUNK_GRANULES, granules.end),
			   &near);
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
	size_t page = word / PAGE_WORDS;

	if (!young_bits || !load_acquire(cells.blocks[page - cells.pages[page].back].is_claimed))
		return bits;
	cards_note(cell_scan.cards, (struct range){ card, card + 1 });
	return bits & ~young_bits;
}

static force_inline void prefetch_sources(const uint64_t *unreached, size_t word)
{
	const size_t line_granules = CACHE_LINE / GRANULE;
	uint64_t bits = sources(unreached, word);

	for (size_t half = 0; half < BITS_PER_WORD; half += CHUNK_GRANULES)
		if ((uint32_t)(bits >> half)) {
#pragma GCC unroll 8
			for (size_t at = half; at < half + CHUNK_GRANULES; at += line_granules)
				prefetch(object_at(word * BITS_PER_WORD + at));
		}
}

/* `next` is the card that will be scanned after it, or the same. */
static force_inline bool scan_card(struct tracer *tracer, uintptr_t card, uintptr_t next,
				   struct range *near)
{
	const size_t granules = card_size() / GRANULE;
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
			prefetch_sources(tracer->unreached, ahead + i);
		for (size_t at = (first + i) * BITS_PER_WORD; bits; at += CHUNK_GRANULES) {
			is_useful |= scan_chunk(tracer, at, bits, near);
			bits >>= CHUNK_GRANULES;
		}
	}
	return is_useful;
}

size_t cell_scan_cards(struct gray *gray, struct card_batch batch)
{
	struct tracer tracer = tracer_for(gray);
	struct range near = { 0 };
	size_t useful = 0;

	while (batch.bits) {
		uintptr_t next, card = card_batch_pop(&batch, &next);

		useful += scan_card(&tracer, card, next, &near);
	}
	return useful;
}
