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

reads_any_memory uintptr_t narrow_walk_next(struct narrow_walk *walk)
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

reads_any_memory void narrow_values_decode(uintptr_t *to, uintptr_t from, size_t count)
{
	typedef uint32_t four_values __attribute__((vector_size(16), aligned(4), may_alias));
	typedef uintptr_t four_words __attribute__((vector_size(32), aligned(8), may_alias));
	size_t i = 0;

	for (; i + 4 <= count; i += 4) {
		const four_values values = *(const volatile four_values *)(from + i * HALF_WORD);

		*(four_words *)(to + i) = __builtin_convertvector(values, four_words)
					  << NARROW_SHIFT;
	}
	for (; i < count; i++)
		to[i] = (uintptr_t)half_word_at(from + i * HALF_WORD) << NARROW_SHIFT;
}

/* References mostly come in crowds, so all from a batch's first hit to its last are passed on. */
static void report_batches(struct narrow_walk *walk, struct root_visitor *visitor)
{
	uintptr_t addresses[BATCH_VALUES];
	size_t most = 0;

	for (; find_hits(walk); walk->hits = 0) {
		const size_t first = __builtin_ctzll(walk->hits);
		const size_t count = floor_log2(walk->hits) + 1 - first;

		narrow_values_decode(addresses, walk->batch + first * HALF_WORD, count);
		visitor->visit_words(visitor, addresses, count);
		most = max_size(most, count);
	}
	/* The stack is a root. */
	explicit_bzero(addresses, most * sizeof(*addresses));
}

void narrow_values_report(struct range memory, struct root_visitor *visitor)
{
	struct narrow_walk walk = narrow_walk_aligned(memory, visitor->bounds);

	if (visitor->visit_words)
		report_batches(&walk, visitor);
	else
		for (uintptr_t address; (address = narrow_walk_next(&walk));)
			visit_plain_word(visitor, address);
}
