// SPDX-License-Identifier: MIT
#include "roots/narrow_values.h"

#include "heap/heap.h"

#include <string.h>

enum { FILTER_STEP = 8, BATCH_VALUES = BITS_PER_WORD };

/* Returns false at the end. */
static force_inline bool find_hits(struct narrow_walk *walk)
{
	const struct range wanted = { walk->bounds.start,
				      min_size(walk->bounds.end, NARROW_REACH) + 1 };

	while (!walk->hits) {
		size_t count = left_of(walk->rest.end, walk->rest.start) / HALF_WORD;
		narrow_filter *filter = heap.narrow_filter;

		if (!count)
			return false;
		if (count < FILTER_STEP)
			filter = filter_narrow_portable;
		else
			count = min_size(align_down(count, FILTER_STEP), BATCH_VALUES);
		walk->batch = walk->rest.start;
		walk->hits = filter((const void *)walk->batch, count, wanted);
		walk->rest.start += count * HALF_WORD;
	}
	return true;
}

reads_any_memory static force_inline uintptr_t next(struct narrow_walk *walk)
{
	while (find_hits(walk)) {
		walk->place = walk->batch + (size_t)HALF_WORD * __builtin_ctzll(walk->hits);
		walk->hits &= walk->hits - 1;

		uintptr_t address = (uintptr_t)half_word_at(walk->place) << NARROW_SHIFT;

		if (likely(address && address - walk->bounds.start <= range_size(walk->bounds)))
			return address;
	}
	return 0;
}

reads_any_memory uintptr_t narrow_walk_next(struct narrow_walk *walk)
{
	return next(walk);
}

reads_any_memory void narrow_values_report(struct range memory, struct root_visitor *visitor)
{
	struct narrow_walk walk = narrow_walk_aligned(memory, visitor->bounds);
	uintptr_t found[BATCH_VALUES];
	size_t count;

	do {
		for (count = 0; count < BATCH_VALUES && (found[count] = next(&walk));)
			count++;
		if (count && visitor->visit_words)
			visitor->visit_words(visitor, found, count);
		else
			for (size_t i = 0; i < count; i++)
				visit_plain_word(visitor, found[i]);
		/* The stack is a root. */
		explicit_bzero(found, count * sizeof(*found));
	} while (count == BATCH_VALUES);
}
