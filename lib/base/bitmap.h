/* SPDX-License-Identifier: MIT */
/* Bitmaps of 64-bit words. Ranges of bits run from `from` up to, and without, `to`. */
#pragma once
#include "base/base.h"

#define BITS_PER_WORD 64
#define ALL_BITS (~UINT64_C(0))

static inline size_t bitmap_bytes(size_t bits)
{
	return align_up(bits, BITS_PER_WORD) / 8;
}

static inline uint64_t bit_mask(size_t bit)
{
	return UINT64_C(1) << (bit % BITS_PER_WORD);
}

/* Each bit twice, as from a bit a granule to a bit a word. */
static inline uint64_t bits_doubled(uint32_t bits)
{
	uint64_t spread = bits;

	spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
	spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
	spread = (spread | spread << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
	spread = (spread | spread << 2) & UINT64_C(0x3333333333333333);
	spread = (spread | spread << 1) & UINT64_C(0x5555555555555555);
	return spread * 3;
}

static inline bool bitmap_test(const uint64_t *bitmap, size_t bit)
{
	return READ_ONCE(bitmap[bit / BITS_PER_WORD]) & bit_mask(bit);
}

static inline void bitmap_set(uint64_t *bitmap, size_t bit)
{
	bitmap[bit / BITS_PER_WORD] |= bit_mask(bit);
}

static inline void bitmap_clear(uint64_t *bitmap, size_t bit)
{
	bitmap[bit / BITS_PER_WORD] &= ~bit_mask(bit);
}

/* For words that other threads set too. Orders nothing. */
static inline void bitmap_set_atomic(uint64_t *bitmap, size_t bit)
{
	if (!bitmap_test(bitmap, bit))
		__atomic_fetch_or(&bitmap[bit / BITS_PER_WORD], bit_mask(bit), __ATOMIC_RELAXED);
}

/* The first bit of the range that differs from `flip`, which is 0 or ALL_BITS; or `to`. */
static force_inline size_t bitmap_next_bit(const uint64_t *bitmap, size_t from, size_t to,
					   uint64_t flip)
{
	if (from >= to)
		return to;

	size_t word = from / BITS_PER_WORD;
	uint64_t bits = (READ_ONCE(bitmap[word]) ^ flip) & (ALL_BITS << (from % BITS_PER_WORD));

	while (!bits) {
		if (++word * BITS_PER_WORD >= to)
			return to;
		bits = READ_ONCE(bitmap[word]) ^ flip;
	}
	return min_size(word * BITS_PER_WORD + __builtin_ctzll(bits), to);
}

/* The first such bit of the range, or `to`. */
size_t bitmap_next_set(const uint64_t *bitmap, size_t from, size_t to);
size_t bitmap_next_clear(const uint64_t *bitmap, size_t from, size_t to);
/* The last set bit of the range, or `to`. */
size_t bitmap_last_set(const uint64_t *bitmap, size_t from, size_t to);

size_t bitmap_count(const uint64_t *bitmap, size_t from, size_t to);

/*
 * Other threads may change bits outside the range meanwhile, if they do so atomically. Each bit is
 * set with release order.
 */
void bitmap_set_range(uint64_t *bitmap, size_t from, size_t to);
void bitmap_clear_range(uint64_t *bitmap, size_t from, size_t to);

/* Clears a range within one word, and returns that word's bits that were set in it. */
uint64_t bitmap_take(uint64_t *bitmap, size_t from, size_t to);

#define for_each_set_bit(bit, bitmap, from, to)                            \
	for (size_t bit = bitmap_next_set(bitmap, from, to); (bit) < (to); \
	     (bit) = bitmap_next_set(bitmap, (bit) + 1, to))

/* The first run of bits that differ from `flip`. It is empty, at `to`, if there is none. */
struct range bitmap_next_run(const uint64_t *bitmap, size_t from, size_t to, uint64_t flip);

/* `run` is a struct range of bit numbers. The body may change its bits, and those before them. */
#define for_each_run(run, bitmap, from, to, flip)                                         \
	for (struct range run = bitmap_next_run(bitmap, from, to, flip); range_size(run); \
	     (run) = bitmap_next_run(bitmap, (run).end, to, flip))
#define for_each_set_run(run, bitmap, from, to) for_each_run(run, bitmap, from, to, 0)
#define for_each_clear_run(run, bitmap, from, to) for_each_run(run, bitmap, from, to, ALL_BITS)
