// SPDX-License-Identifier: MIT
#include "trace/cell_roots.h"
#include "os/array.h"
#include "trace/cell_scan.h"
#include "trace/inferred.h"

/* Static data is a root, so it holds no address of a cell. */
static struct {
	struct root_visitor visitor;
	struct gray *gray;
	enum inferred_cells inferred;
} scan;

static ARRAY_OF(uintptr_t) young_inferred;

static bool let_wait(uintptr_t cell)
{
	if (!is_young_trace())
		return inferred_wait(cell);
	return scan.inferred != INFERRED_ARE_KEPT && array_append(young_inferred, cell);
}

static void keep_inferred(struct range range)
{
	uintptr_t limit = page_address(READ_ONCE(cells.page_limit));
	size_t at = cell_granule(clamp_size(range.start, heap.base, limit));
	size_t end = cell_granule(align_up(clamp_size(range.end, heap.base, limit), CELL_GRANULE));

	while ((at = bitmap_next_set(cell_scan.unreached, at, end)) < end) {
		struct range cell = cell_around(granule_address(at));

		/* One that cannot wait is kept at once, which only puts off clearing references. */
		if (!let_wait(cell.start))
			cell_keep(cell.start);
		at = cell_granule(cell.end);
	}
}

/* For crowds of roots, in a form that stays in registers. */
struct root_filter {
	size_t base, low, span;
	unsigned int shift;
	const char *unreached;
};

static force_inline struct root_filter root_filter(unsigned int shift)
{
	const struct range wanted = scan.gray->wanted;

	return (struct root_filter){ heap.base + 1, left_of(wanted.start - heap.base, 1),
				     range_size(wanted), shift, (const char *)cell_scan.unreached };
}

/* Tests the granule of the byte before the word's target, and the next one, in one load. */
reads_any_memory static force_inline bool may_hold_unreached(struct root_filter filter,
							     uintptr_t word)
{
	typedef uint16_t bit_window __attribute__((aligned(1), may_alias));
	size_t before = address_of(word) - filter.base, granule = before >> filter.shift;

	return before - filter.low <= filter.span &&
	       *(const bit_window *)(filter.unreached + granule / 8) >> granule % 8 & 3;
}

/* It looks only at unreached cells, so the program may be allocating meanwhile. */
static void visit_root(struct root_visitor *visitor, struct range range)
{
	uintptr_t value = range.start + 1;

	if (visitor->is_inferring) {
		if (scan.inferred != INFERRED_ARE_LEFT)
			keep_inferred(range);
		return;
	}
	if (!may_hold_unreached(root_filter(heap.granule_shift), value))
		return;
	cell_keep(value);
	if (cell_is_unreached(value - 1) && filled_cell_before(value))
		cell_keep(value - 1);
}

reads_any_memory static force_inline uint64_t sift(const uintptr_t *words, unsigned int shift)
{
	const struct root_filter filter = root_filter(shift);
	uint64_t lines = 0;

	for (size_t line = 0; line < BITS_PER_WORD; line++, words += CACHE_LINE_WORDS)
#pragma GCC unroll 8
		for (size_t i = 0; i < CACHE_LINE_WORDS; i++)
			if (unlikely(may_hold_unreached(filter, READ_ONCE(words[i])))) {
				lines |= bit_mask(line);
				break;
			}
	return lines;
}

reads_any_memory static uint64_t sift_page(const uintptr_t *words)
{
	return WITH_GRANULE_SHIFT(sift, words);
}

static no_inline void reach_root(struct tracer *tracer, size_t offset)
{
	const size_t before = (offset - 1) >> tracer->shift;
	bool has_taken = before / BITS_PER_WORD == tracer->gathered_word &&
			 tracer->gathered & bit_mask(before);

	if (!has_taken && is_unreached(tracer, offset - 1) &&
	    filled_cell_before(tracer->base + offset))
		reach_offset(tracer, offset - 1);
	if (is_unreached(tracer, offset))
		reach_offset(tracer, offset);
}

reads_any_memory static force_inline void reach_words(const uintptr_t *words, size_t count,
						      unsigned int shift)
{
	const struct root_filter filter = root_filter(shift);
	struct tracer tracer = tracer_for(scan.gray, shift);

	tracer.is_plain = tracer.gathers = true;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		uintptr_t word = READ_ONCE(words[i]);

		if (unlikely(may_hold_unreached(filter, word)))
			reach_root(&tracer, address_of(word) - tracer.base);
	}
	flush_marks(&tracer);
}

reads_any_memory static void visit_words(struct root_visitor *visitor, const uintptr_t *words,
					 size_t count)
{
	(void)visitor;
	WITH_GRANULE_SHIFT(reach_words, words, count);
}

struct root_visitor *cell_roots_start(struct gray *gray, struct cell_trace_mode mode,
				      size_t page_limit)
{
	scan.gray = gray;
	scan.inferred = mode.inferred;
	if (mode.is_first && mode.only_young)
		young_inferred.count = 0;
	else if (mode.is_first)
		inferred_begin(mode.inferred == INFERRED_ARE_MEASURED);
	scan.visitor = (struct root_visitor){ .bounds = heap_range(),
					      .visit = visit_root,
					      .visit_words = visit_words,
					      .sift_page = sift_page };
	/* Its bounds are roots too, so they lie clear of every cell. */
	scan.visitor.bounds.end = min_size(page_address(page_limit) + GRANULE, heap_range().end);
	return &scan.visitor;
}

static void keep_cell(uintptr_t cell, void *unused)
{
	(void)unused;
	cell_keep(cell);
}

bool cell_roots_keep_waiting(void)
{
	if (!is_young_trace())
		return inferred_keep(cell_is_unreached, keep_cell, NULL);

	bool has_kept = young_inferred.count;

	while (young_inferred.count)
		cell_keep(young_inferred.items[--young_inferred.count]);
	return has_kept;
}
