// SPDX-License-Identifier: MIT
#include "base/bitmap.h"

/* The part of a non-empty range that falls into one word. */
static inline uint64_t part_in_word(size_t word, size_t from, size_t to)
{
	uint64_t mask = ALL_BITS;

	if (word == from / BITS_PER_WORD)
		mask &= ALL_BITS << (from % BITS_PER_WORD);
	if (word == (to - 1) / BITS_PER_WORD)
		mask &= ALL_BITS >> (-to % BITS_PER_WORD);
	return mask;
}

size_t bitmap_next_set(const uint64_t *bitmap, size_t from, size_t to)
{
	return bitmap_next_bit(bitmap, from, to, 0);
}

size_t bitmap_next_clear(const uint64_t *bitmap, size_t from, size_t to)
{
	return bitmap_next_bit(bitmap, from, to, ALL_BITS);
}

struct range bitmap_next_run(const uint64_t *bitmap, size_t from, size_t to, uint64_t flip)
{
	size_t first = bitmap_next_bit(bitmap, from, to, flip);

	/* Not from `first`: another thread may have changed that bit since. */
	return (struct range){ first, bitmap_next_bit(bitmap, first + 1, to, ~flip) };
}

size_t bitmap_last_set(const uint64_t *bitmap, size_t from, size_t to)
{
	if (from >= to)
		return to;

	size_t word = (to - 1) / BITS_PER_WORD;
	uint64_t bits = READ_ONCE(bitmap[word]) & (ALL_BITS >> (-to % BITS_PER_WORD));

	while (!bits) {
		if (word * BITS_PER_WORD <= from)
			return to;
		bits = READ_ONCE(bitmap[--word]);
	}

	size_t bit = word * BITS_PER_WORD + floor_log2(bits);

	return bit >= from ? bit : to;
}

size_t bitmap_count(const uint64_t *bitmap, size_t from, size_t to)
{
	size_t count = 0;

	for (size_t word = from / BITS_PER_WORD; from < to && word * BITS_PER_WORD < to; word++)
		count += __builtin_popcountll(READ_ONCE(bitmap[word]) &
					      part_in_word(word, from, to));
	return count;
}

/* For a word that may have bits outside the range. */
static force_inline void fill_part(uint64_t *word, uint64_t mask, uint64_t value)
{
	if (!value && !(READ_ONCE(*word) & mask))
		return;
	if (mask == ALL_BITS)
		store_release(*word, value);
	else if (value)
		__atomic_fetch_or(word, mask, __ATOMIC_RELEASE);
	else
		__atomic_fetch_and(word, ~mask, __ATOMIC_RELAXED);
}

static force_inline void fill_range(uint64_t *bitmap, size_t from, size_t to, uint64_t value)
{
	size_t first = from / BITS_PER_WORD, last = (to - 1) / BITS_PER_WORD;

	if (from >= to)
		return;
	fill_part(&bitmap[first], part_in_word(first, from, to), value);
	/* Reading first keeps the untouched pages of a sparse bitmap untouched. */
#pragma GCC unroll 4
	for (size_t word = first + 1; word < last; word++)
		if (value || READ_ONCE(bitmap[word]))
			store_release(bitmap[word], value);
	if (last != first)
		fill_part(&bitmap[last], part_in_word(last, from, to), value);
}

void bitmap_set_range(uint64_t *bitmap, size_t from, size_t to)
{
	fill_range(bitmap, from, to, ALL_BITS);
}

void bitmap_clear_range(uint64_t *bitmap, size_t from, size_t to)
{
	fill_range(bitmap, from, to, 0);
}

uint64_t bitmap_take(uint64_t *bitmap, size_t from, size_t to)
{
	uint64_t bits = ALL_BITS >> (BITS_PER_WORD - (to - from)) << from % BITS_PER_WORD;

	/* Acquire and release: whoever set a bit did so after the change that it stands for. */
	return __atomic_fetch_and(&bitmap[from / BITS_PER_WORD], ~bits, __ATOMIC_ACQ_REL) & bits;
}
