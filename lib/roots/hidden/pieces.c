// SPDX-License-Identifier: MIT
#include "roots/hidden/pieces.h"

#include "heap/heap.h"
#include "roots/hidden/narrow_pieces.h"
#include "roots/scan.h"
#include "roots/words.h"

#include <string.h>

typedef uint8_t byte_pair __attribute__((vector_size(16)));

enum { ADDRESS_BYTES = 6 };
enum { SMALL_INTEGER = 1 << 16, MODEST_INTEGER = 1 << 24 };

/* A tag may lie above these. With one bit fewer, small negative integers would pass for tails. */
static uintptr_t address_bytes(uintptr_t value)
{
	return value & (((uintptr_t)1 << 8 * ADDRESS_BYTES) - 1);
}

void pieces_begin(struct pieces *pieces, struct root_visitor *visitor)
{
	const struct range bounds = { min_size(visitor->bounds.start, ADDRESS_MASK),
				      min_size(visitor->bounds.end, ADDRESS_MASK) };
	const unsigned int shift = floor_log2(bounds.end | 1) / 8 * 8;
	const uint8_t top = bounds.start >> shift, span = (bounds.end >> shift) - top;

	pieces->visitor = visitor;
	pieces->bounds = bounds;
	pieces->top = (byte_pair){ 0 } + top;
	pieces->top_span = (byte_pair){ 0 } + span;
	pieces->other_bytes = ~((uintptr_t)0xff << shift);
	pieces->count = 0;
}

/* Whether the top byte of an address lies where no whole pointer has it. That is rare. */
static force_inline bool has_stray_top(const struct pieces *pieces, word_pair words)
{
	word_pair tops = (word_pair)((byte_pair)words - pieces->top <= pieces->top_span);

	return (tops[0] | tops[1]) & pieces->other_bytes;
}

static bool are_halves_modest(uintptr_t word)
{
	return (uint32_t)word + MODEST_INTEGER < 2 * MODEST_INTEGER &&
	       (uint32_t)(word >> 32) + MODEST_INTEGER < 2 * MODEST_INTEGER;
}

void pieces_report(const struct pieces *pieces, uintptr_t address, uintptr_t head, uintptr_t tail)
{
	struct root_visitor *visitor = pieces->visitor;

	address = address_bytes(address);
	if (address - pieces->bounds.start > range_size(pieces->bounds))
		return;
	if (heap.is_narrow && are_halves_modest(head) && are_halves_modest(tail)) {
		visitor->is_inferring = true;
		visit_plain_word(visitor, address);
		visitor->is_inferring = false;
	} else {
		scan_address(address, visitor);
	}
}

/* Whether some head of `cut` bits could make an address of the rest of the value. */
static bool has_tail(const struct pieces *pieces, uintptr_t value, unsigned int cut)
{
	uintptr_t tail = address_bytes(value) >> cut;

	return tail && tail >= pieces->bounds.start >> cut && tail <= pieces->bounds.end >> cut;
}

/* `cut` is the size of the head, in bits. */
static uintptr_t joined(uintptr_t first, uintptr_t second, unsigned int cut)
{
	return first >> (8 * WORD - cut) | second << cut;
}

static no_inline bool join_at_each_cut(const struct pieces *pieces, uintptr_t first,
				       uintptr_t second)
{
	/* The tail of a very low address would otherwise be 0. */
	const unsigned int lower_bits = pieces->bounds.start >> 32 ? 32 : 24;
	bool found = false;

	for (unsigned int cut = 8; cut < 8 * WORD; cut += 8) {
		pieces_report(pieces, joined(first, second, cut), first, second);
		found |= has_tail(pieces, joined(first, second, cut), lower_bits);
	}
	return found;
}

bool pieces_join(const struct pieces *pieces, uintptr_t first, uintptr_t second)
{
	return has_stray_top(pieces, (word_pair){ first, second }) &&
	       join_at_each_cut(pieces, first, second);
}

/* The first word from `at` on that has a stray top byte, or `end`. */
reads_any_memory static force_inline uintptr_t next_stray(const struct pieces *pieces, uintptr_t at,
							  uintptr_t end)
{
	while (at + sizeof(word_pair) <= end &&
	       likely(!has_stray_top(pieces, *(const word_pair *)at)))
		at += sizeof(word_pair);
	while (at < end && !has_stray_top(pieces, (word_pair){ word_at(at) }))
		at += WORD;
	return at;
}

#define for_each_stray(at, pieces, memory)                                                         \
	for (uintptr_t at = next_stray(pieces, (memory).start, (memory).end); (at) < (memory).end; \
	     (at) = next_stray(pieces, (at) + WORD, (memory).end))

reads_any_memory void pieces_scan_unaligned(const struct pieces *pieces, struct range memory)
{
	memory = whole_words(memory);
	for_each_stray(at, pieces, memory) {
		if (at > memory.start)
			join_at_each_cut(pieces, word_at(at - WORD), word_at(at));
		if (at + WORD < memory.end)
			join_at_each_cut(pieces, word_at(at), word_at(at + WORD));
	}
	if (heap.is_narrow)
		narrow_pieces_scan(pieces, memory);
}

void pieces_add_vectors(struct pieces *pieces, const struct context *context)
{
	struct vectors vectors;

	context_vectors(context, &vectors);
	for (size_t i = 0; i < CONTEXT_VECTORS; i++) {
		const uintptr_t *words = vectors.words[i];

		/* The signal's frame has the parts of a long register apart. */
		pieces_scan_unaligned(pieces,
				      (struct range){ (uintptr_t)words,
						      (uintptr_t)(words + CONTEXT_VECTOR_WORDS) });
		for (size_t size = 1; size <= CONTEXT_VECTOR_WORDS; size *= 2)
			pieces_add(pieces, words[size - 1]);
	}
	explicit_bzero(&vectors, sizeof(vectors));
}

reads_any_memory static void try_heads(const struct pieces *pieces, struct range heads,
				       uintptr_t tail, unsigned int cut)
{
	for (uintptr_t at = heads.start; at < heads.end; at += WORD) {
		uintptr_t word = word_at(at);

		pieces_report(pieces, joined(word, tail, cut), word, tail);
		/* A head that was loaded alone fills no word. */
		if (!(word >> cut) && (word | tail) >= SMALL_INTEGER)
			pieces_report(pieces, word | tail << cut, word, tail);
	}
}

static no_inline void try_word(const struct pieces *pieces, uintptr_t word, struct range own,
			       struct range memory)
{
	for (unsigned int cut = 8; cut < 8 * WORD; cut += 8) {
		/* As a head, it may have the whole address. */
		pieces_report(pieces, joined(word, 0, cut), word, 0);
		if (!has_tail(pieces, word << cut, cut))
			continue;
		try_heads(pieces, own, word, cut);
		try_heads(pieces, memory, word, cut);
	}
}

reads_any_memory void pieces_end_group(struct pieces *pieces, struct range memory)
{
	const struct range own = pieces_own_words(pieces);

	memory = whole_words(memory);
	/* One at a time: to load two words that were just stored would stall. */
	for (size_t i = 0; i < pieces->count; i++)
		if (unlikely(has_stray_top(pieces, (word_pair){ pieces->words[i] })))
			try_word(pieces, pieces->words[i], own, memory);
	for_each_stray(at, pieces, memory)
		try_word(pieces, word_at(at), own, pieces_memory_near(memory, at));
	pieces->count = 0;
}
