/* SPDX-License-Identifier: MIT */
/*
 * Memory of the program's, read as narrow references. Only a narrow process does that. Each is
 * decoded as it is found, so caches and visitors see addresses alone.
 */
#pragma once
#include "roots/roots.h"

enum { HALF_WORD = sizeof(uint32_t) };

static inline struct range whole_halves(struct range memory)
{
	uintptr_t start = align_up(memory.start, HALF_WORD);

	return (struct range){ start, max_size(start, align_down(memory.end, HALF_WORD)) };
}

/* At any alignment. */
reads_any_memory static force_inline uint32_t half_word_at(uintptr_t address)
{
	typedef uint32_t unaligned __attribute__((aligned(1), may_alias));

	return *(const volatile unaligned *)address;
}

/* Reads `rest` in steps of four bytes from its start, whatever that is aligned to. */
struct narrow_walk {
	struct range rest;
	struct range bounds; /* of the addresses that it yields, with `end` included */
	uintptr_t place; /* of the last one */
	uintptr_t batch;
	uint64_t hits;
};

static inline struct narrow_walk narrow_walk_aligned(struct range memory, struct range bounds)
{
	return (struct narrow_walk){ whole_halves(memory), .bounds = bounds };
}

/* The next address, or 0 at the end. The memory may change meanwhile. */
uintptr_t narrow_walk_next(struct narrow_walk *walk);

void narrow_values_decode(uintptr_t *to, uintptr_t from, size_t count);
/* Reports each aligned value as a plain word. It may run beside the program. */
void narrow_values_report(struct range memory, struct root_visitor *visitor);
