/* SPDX-License-Identifier: MIT */
/* From words to the cells that they reach: the parts of cell_tracer.c that touch the heap. */
#pragma once
#include "heap/cards.h"
#include "heap/cell_table.h"
#include "thread/workers.h"
#include "trace/reachability.h"

/* Of the running trace. */
extern struct cell_scan_state {
	uint64_t *unreached;
	struct card_reader *cards;
	bool skips_young; /* or else they are sources, like the marked cells */
	struct reach_listener *listener; /* may be NULL */
} cell_scan;

static inline bool is_young_trace(void)
{
	return cell_scan.unreached == cells.closed;
}

/* Each pushes the cells that it reaches. The first two take a part of one cell. */
void cell_scan_described(struct gray *gray, struct range cell, struct range part);
/* All of its words are alike. */
void cell_scan_words(struct gray *gray, struct range part);
/*
 * The sources on these cards. Returns how many cards led to work. A card with young cells that may
 * not be read yet is noted again.
 */
size_t cell_scan_cards(struct gray *gray, struct card_batch batch);

/* Whether a word with this offset holds the cell at that granule. If so, it tells the listener. */
bool cell_scan_accepts(size_t offset, size_t first);

/* One worker's state, for the compiler to keep in registers. */
struct tracer {
	unsigned int shift; /* heap.granule_shift, as a constant where speed matters */
	uintptr_t base, address_mask;
	size_t low, span; /* the offsets at which unreached cells may lie */
	const uint64_t *closed_pages; /* NULL unless they are the closed ones */
	uint64_t *unreached;
	const struct cell_page *pages;
	bool is_shared, is_plain, may_be_filled;
	uint32_t plain_tags; /* offsets in a cell's first granule that need no cell_scan_accepts */
	unsigned int until_check;
	/*
	 * An atomic operation costs as much as marking a cell. So one that `gathers` makes one for
	 * a run of neighbours, and until then alone knows of these marks. So a thief cannot count
	 * on the mark of a cell that it has stolen.
	 */
	bool gathers;
	size_t gathered_word;
	uint64_t gathered;
	struct gray *gray;
	uintptr_t **top; /* its own, or the tracing loop's copy */
	size_t *edges, edge_count, last_offset; /* see cell_tracer.c */
};

/* Calls an inline function with one more argument: heap.granule_shift, as a constant. */
#define WITH_GRANULE_SHIFT(function, ...)                                                       \
	(heap.granule_shift == WIDE_GRANULE_SHIFT ? function(__VA_ARGS__, WIDE_GRANULE_SHIFT) : \
						    function(__VA_ARGS__, NARROW_GRANULE_SHIFT))

static force_inline struct tracer tracer_for(struct gray *gray, unsigned int shift)
{
	return (struct tracer){ .shift = shift,
				.base = heap.base,
				.address_mask = cells.address_mask,
				.low = gray->wanted.start - heap.base,
				.closed_pages = is_young_trace() ? cells.closed_pages : NULL,
				.span = range_size(gray->wanted),
				.unreached = cell_scan.unreached,
				.pages = cells.pages,
				.is_shared = workers_awake() > 1,
				.is_plain = cells.takes_any_offset && !cell_scan.listener,
				.plain_tags = cell_scan.listener ?
						      0 :
					      cells.takes_any_offset ?
						      UINT32_MAX :
						      (uint32_t)READ_ONCE(cells.offsets[0]),
				.may_be_filled = READ_ONCE(cells.filled_page_count),
				.until_check = 1,
				.gray = gray,
				.top = &gray->top };
}

static force_inline bool has_narrow_slots(const struct tracer *tracer)
{
	return tracer->shift == NARROW_GRANULE_SHIFT;
}

static force_inline bool has_plain_tag(const struct tracer *tracer, uintptr_t value)
{
	return tracer->plain_tags >> value % bit_mask(tracer->shift) & 1;
}

static force_inline void flush_marks(struct tracer *tracer)
{
	uint64_t *word = &tracer->unreached[tracer->gathered_word];

	if (!tracer->gathered)
		return;
	if (tracer->is_shared)
		__atomic_fetch_and(word, ~tracer->gathered, __ATOMIC_RELAXED);
	else
		*word &= ~tracer->gathered;
	tracer->gathered = 0;
}

/* False if this worker has done so already. Two may both take a cell, and then both scan it. */
static force_inline bool take(struct tracer *tracer, size_t first, size_t count)
{
	if (unlikely(first % BITS_PER_WORD + count > BITS_PER_WORD)) {
		bitmap_clear_range(tracer->unreached, first, first + count);
		return true;
	}

	uint64_t bits = ALL_BITS >> (BITS_PER_WORD - count) << first % BITS_PER_WORD;

	if (first / BITS_PER_WORD != tracer->gathered_word) {
		flush_marks(tracer);
		tracer->gathered_word = first / BITS_PER_WORD;
	} else if (tracer->gathered & bits) {
		return false;
	}
	tracer->gathered |= bits;
	if (!tracer->gathers)
		flush_marks(tracer);
	return true;
}

static force_inline void push(struct tracer *tracer, uintptr_t entry)
{
	struct gray *gray = tracer->gray;

	if (likely(*tracer->top < gray->entries + GRAY_CAPACITY)) {
		*(*tracer->top)++ = entry;
		return;
	}
	gray->top = *tracer->top;
	gray_push_slow(gray, entry);
	*tracer->top = gray->top;
}

/*
 * Marks the cell, and returns it if it is to be scanned; or else 0. An unreached cell's block was
 * made before the last pause, so its description is stable.
 */
static force_inline uintptr_t mark(struct tracer *tracer, size_t offset)
{
	const struct cell_page *page = &tracer->pages[offset >> OS_PAGE_SHIFT];
	size_t granule = offset >> tracer->shift;
	size_t first = predicted(granule, cell_first_granule(page, granule, tracer->shift));

	if (!tracer->is_plain && unlikely(first != granule || !has_plain_tag(tracer, offset)) &&
	    !cell_scan_accepts(offset, first))
		return 0;
	if (!take(tracer, first, page->granules) || page->scan == SCAN_NONE)
		return 0;
	return tracer->base + (first << tracer->shift);
}

static force_inline void reach_offset(struct tracer *tracer, size_t offset)
{
	uintptr_t cell = mark(tracer, offset);

	if (cell)
		push(tracer, cell);
}

/*
 * Most words of a young collection point to old pages, whose bits would miss the cache. They get
 * the offset 0, which is in no cell: a branch would be mispredicted.
 */
static force_inline bool is_unreached(const struct tracer *tracer, size_t offset)
{
	if (offset - tracer->low >= tracer->span)
		return false;
	if (tracer->closed_pages)
		offset &= -(size_t)bitmap_test(tracer->closed_pages, offset >> OS_PAGE_SHIFT);
	return bitmap_test(tracer->unreached, offset >> tracer->shift);
}

/*
 * The first half of that, with no branch, for an offset in the span or 0. Returns 1 if the bit must
 * be looked at, and fetches it.
 */
static force_inline size_t fetch_if_candidate(const struct tracer *tracer, size_t offset)
{
	size_t is_candidate = tracer->closed_pages ?
				      bitmap_test(tracer->closed_pages, offset >> OS_PAGE_SHIFT) :
				      offset != 0;

	prefetch((uintptr_t)tracer->unreached + ((offset & -is_candidate) >> tracer->shift) / 8);
	return is_candidate;
}

static force_inline void fetch_page(const struct tracer *tracer, size_t offset)
{
	prefetch((uintptr_t)&tracer->pages[offset >> OS_PAGE_SHIFT]);
}

/* For a word of an untyped cell, which may point just past an older one. */
static force_inline void reach_cell_before(struct tracer *tracer, size_t offset)
{
	if (offset - 1 - tracer->low < tracer->span &&
	    unlikely(bitmap_test(cells.filled_pages, (offset - 1) >> OS_PAGE_SHIFT)) &&
	    is_unreached(tracer, offset - 1) && filled_cell_before(tracer->base + offset))
		reach_offset(tracer, offset - 1);
}
