// SPDX-License-Identifier: MIT
#include "roots/hidden/narrow_pieces.h"

#include "roots/narrow_values.h"
#include "roots/words.h"

enum { HALF_BITS = 8 * HALF_WORD };

static void report(const struct pieces *pieces, uint32_t value, uintptr_t head, uintptr_t tail)
{
	pieces_report(pieces, (uintptr_t)value << NARROW_SHIFT, head, tail);
}

/* Whether some head of `cut` bits could make a reference with the low bits of `tail`. */
static bool is_tail(const struct pieces *pieces, uint32_t tail, unsigned int cut)
{
	tail &= UINT32_MAX >> cut;
	return tail && tail >= pieces->bounds.start >> (NARROW_SHIFT + cut) &&
	       tail <= pieces->bounds.end >> (NARROW_SHIFT + cut);
}

/* Returns whether one has the top byte of a reference, whatever is being done to the rest. */
static bool join_halves(const struct pieces *pieces, uint32_t first, uint32_t second)
{
	bool found = false;

	for (unsigned int cut = 8; cut < HALF_BITS; cut += 8) {
		uint32_t value = first >> (HALF_BITS - cut) | second << cut;

		report(pieces, value, first, second);
		found |= is_tail(pieces, value >> (HALF_BITS - 8), HALF_BITS - 8);
	}
	return found;
}

/*
 * To decode the lower of two fields in a register, clang shifts both, and only then masks the upper
 * one away.
 */
static force_inline void try_half_decoded(const struct pieces *pieces, uintptr_t word)
{
	const uintptr_t address = word % NARROW_REACH;

	if (unlikely(address - pieces->bounds.start <= range_size(pieces->bounds)) &&
	    address != address_of(word))
		pieces_report(pieces, address, word, word);
}

bool narrow_pieces_join(const struct pieces *pieces, uintptr_t first, uintptr_t second)
{
	return join_halves(pieces, first >> HALF_BITS, second);
}

reads_any_memory void narrow_pieces_scan(const struct pieces *pieces, struct range memory)
{
	for (size_t offset = 1; offset < HALF_WORD; offset++) {
		struct narrow_walk walk = { { memory.start + offset, memory.end },
					    .bounds = pieces->bounds };

		for (uintptr_t address; (address = narrow_walk_next(&walk));)
			pieces_report(pieces, address, half_word_at(walk.place - offset),
				      half_word_at(walk.place - offset + HALF_WORD));
	}
	for (uintptr_t at = memory.start; at < memory.end; at += WORD)
		try_half_decoded(pieces, word_at(at));
}

/* A head ends a load of 8 or 4 bytes, or was loaded alone. */
reads_any_memory static void try_heads(const struct pieces *pieces, struct range heads,
				       uintptr_t tail, unsigned int cut)
{
	for (uintptr_t at = heads.start; at < heads.end; at += WORD) {
		const uintptr_t word = word_at(at);

		report(pieces, word >> (8 * WORD - cut) | tail << cut, word, tail);
		report(pieces, (uint32_t)word >> (HALF_BITS - cut) | tail << cut, word, tail);
		if (!(word >> cut))
			report(pieces, word | tail << cut, word, tail);
	}
}

static void try_tail(const struct pieces *pieces, uintptr_t word, struct range memory)
{
	for (unsigned int cut = 8; cut < HALF_BITS; cut += 8) {
		if (likely(!is_tail(pieces, word, cut)))
			continue;
		/* A group leaves zeros out. */
		report(pieces, word << cut, 0, word);
		try_heads(pieces, pieces_own_words(pieces), word, cut);
		try_heads(pieces, memory, word, cut);
	}
}

reads_any_memory void narrow_pieces_scan_group(const struct pieces *pieces, struct range memory,
					       bool may_cut)
{
	memory = whole_words(memory);
	for (size_t i = 0; i < pieces->count; i++) {
		const uintptr_t word = pieces->words[i];

		try_half_decoded(pieces, word);
		if (!may_cut)
			continue;
		join_halves(pieces, word, word >> HALF_BITS);
		try_tail(pieces, word, memory);
	}
	for (uintptr_t at = memory.start; may_cut && at < memory.end; at += WORD)
		try_tail(pieces, word_at(at), pieces_memory_near(memory, at));
}
