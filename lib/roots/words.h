/* SPDX-License-Identifier: MIT */
/* Memory of the program's, read as words. */
#pragma once
#include "base/base.h"

enum { WORD = sizeof(uintptr_t) };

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
