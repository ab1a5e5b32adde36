/* SPDX-License-Identifier: MIT */
/*
 * Pointers that a copy has cut in two. The head is the low bytes, and the tail the rest. What they
 * join into is reported as a plain word is, with the exception of pieces_report.
 */
#pragma once
#include "roots/roots.h"
#include "roots/hidden/unwind_profile.h"

enum {
	PIECES_MAX_WORDS =
		CONTEXT_REGISTERS + CONTEXT_VECTORS * CONTEXT_VECTOR_WORDS + 3 * PROFILE_NUMBERS
};

/* Holds addresses of objects, so it must lie where no root is looked for. */
struct pieces {
	struct root_visitor *visitor;
	struct range bounds; /* the visitor's, with `end` included */
	/* Two words' worth of the lowest value of an address's top byte, and of how far it goes. */
	uint8_t __attribute__((vector_size(16))) top, top_span;
	uintptr_t other_bytes; /* of a word */
	size_t count;
	uintptr_t words[PIECES_MAX_WORDS];
};

void pieces_begin(struct pieces *pieces, struct root_visitor *visitor);

/*
 * Reports what was made of two words, if it is within the bounds. The addresses of a narrow process
 * are so short that the bytes of small integers can spell one. That is then only inferred.
 */
void pieces_report(const struct pieces *pieces, uintptr_t address, uintptr_t head, uintptr_t tail);

/*
 * Reports the pointers that begin inside one word and end in the next. Returns whether there is
 * one, or one whose lower half is being overwritten.
 */
bool pieces_join(const struct pieces *pieces, uintptr_t first, uintptr_t second);
/* The same for all neighbours in `memory`. */
void pieces_scan_unaligned(const struct pieces *pieces, struct range memory);

/* A group has the registers and slots of one frame. Any of them may end a head or begin a tail. */
static inline void pieces_add(struct pieces *pieces, uintptr_t word)
{
	pieces->words[pieces->count] = word;
	pieces->count += word != 0;
}

static inline struct range pieces_own_words(const struct pieces *pieces)
{
	return (struct range){ (uintptr_t)pieces->words,
			       (uintptr_t)(pieces->words + pieces->count) };
}

/* In memory whose frames are unknown: where the other piece may have been put. */
static inline struct range pieces_memory_near(struct range memory, uintptr_t piece)
{
	return range_overlap(memory, (struct range){ left_of(piece, 4 * KIB), piece + 4 * KIB });
}

void pieces_add_vectors(struct pieces *pieces, const struct context *context);
/* The words of `memory`, which may be empty, count too. */
void pieces_end_group(struct pieces *pieces, struct range memory);
