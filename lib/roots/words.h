/* SPDX-License-Identifier: MIT */
/* Memory of the program's, read as words. */
#pragma once
#include "os/os.h"

enum { WORD = sizeof(uintptr_t), WORDS_PER_PAGE = OS_PAGE_SIZE / WORD };

typedef uintptr_t word_pair __attribute__((vector_size(16), aligned(8)));

reads_any_memory static force_inline uintptr_t word_at(uintptr_t address)
{
	return READ_ONCE(*(const uintptr_t *)address);
}

static inline struct range whole_words(struct range memory)
{
	uintptr_t start = align_up(memory.start, WORD);

	return (struct range){ start, max_size(start, align_down(memory.end, WORD)) };
}

enum { BATCH_WORDS = 16 };

/* Two words, as four halves: every machine has vectors that can compare those. */
typedef int32_t word_halves __attribute__((vector_size(16)));

/*
 * A word is far from some bounds if it lies too far above their start, by the upper half of that
 * distance. The bias makes a signed comparison an unsigned one, and no lower half is below
 * INT32_MIN.
 */
struct nearness {
	uint64_t low;
	word_halves limit;
	bool covers_all;
};

static force_inline struct nearness nearness_to(struct range bounds)
{
	const uint64_t bias = (uint64_t)1 << 63;
	const uint64_t far = align_down(range_size(bounds), 4 * GIB) + 4 * GIB + bias;

	return (struct nearness){ bounds.start + bias,
				  (word_halves)((word_pair){ far, far } | (uint32_t)INT32_MIN),
				  far == bias };
}

/* False only if each of its words is far. */
reads_any_memory static force_inline bool is_batch_near(const uintptr_t *words,
							struct nearness nearness)
{
	word_halves near = { 0 };

#pragma GCC unroll 8
	for (int i = 0; i < BATCH_WORDS; i += 2)
		near |= (word_halves)((*(const word_pair *)(words + i) & ADDRESS_MASK) -
				      nearness.low) < nearness.limit;
	return ((word_pair)near)[0] | ((word_pair)near)[1] | nearness.covers_all;
}
