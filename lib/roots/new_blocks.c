// SPDX-License-Identifier: MIT
/*
 * std::thread and std::async fill a block from operator new in inline code, and only then call the
 * library, which adds a hold. Until it has, only the thread's registers and top frames know the
 * block, and that may have the only pointer to an argument.
 */
#include "heap/heap.h"
#include "os/cxx.h"
#include "os/loader.h"
#include "os/peek.h"
#include "roots/scan.h"
#include "thread/waits.h"

#include <string.h>

/* More than the frames of those two take, with malloc or an interposer below them. */
#define TOP_FRAMES KIB
/* Lazy binding saves every vector register. */
#define TOP_FRAMES_IN_LOADER (16 * KIB)

enum { BLOCK_ALIGNMENT = 16, LOWEST_ADDRESS = 1 << 20 };

static bool may_be_block(const struct mutator *mutator, uintptr_t word)
{
	return word % BLOCK_ALIGNMENT == 0 && word >= LOWEST_ADDRESS && word <= ADDRESS_MASK &&
	       !range_contains(mutator->stack, word) && !range_contains(heap_range(), word) &&
	       !loader_map_at((void *)word);
}

static void scan_block(uintptr_t start, struct root_visitor *visitor)
{
	/* Anything larger was copied from the caller's frame, where it still is. */
	const struct range head = { start, start + 64 * sizeof(uintptr_t) };

	scan_words_warily(range_overlap(head, os_cxx_block_warily(start)), visitor);
}

/* Both blocks begin with a virtual table, but the function that fills one may store that last. */
static void scan_top_of(const struct mutator *mutator, struct root_visitor *visitor)
{
	const struct context *context = mutator->context;
	bool is_in_loader =
		loader_map_at((void *)context->pc) == loader_map_at((void *)_r_debug.r_ldbase);
	uintptr_t words[TOP_FRAMES / sizeof(uintptr_t)];
	size_t depth = is_in_loader ? TOP_FRAMES_IN_LOADER : TOP_FRAMES;

	if (!context->interrupted)
		depth += PARKING_FRAMES;
	for (size_t i = 0; i < CONTEXT_REGISTERS; i++)
		if (may_be_block(mutator, context->registers[i]))
			scan_block(context->registers[i], visitor);
	for (size_t at = 0; at < depth; at += sizeof(words))
		for (size_t i = os_peek(words, context->sp + at, sizeof(words)) / sizeof(words[0]);
		     i--;)
			if (may_be_block(mutator, words[i]) &&
			    loader_map_at((void *)os_peek_word(words[i])))
				scan_block(words[i], visitor);
	explicit_bzero(words, sizeof(words));
}

/* malloc takes locks, and so does the library before it has added the hold. */
static bool may_be_starting_thread(const struct mutator *mutator)
{
	if (mutator->context->interrupted)
		return !context_awaits_event(mutator->context);
	return mutator->transfer && mutator->transfer->form == TRANSFER_LOCK;
}

void scan_new_blocks(const struct mutator *mutator, struct root_visitor *visitor)
{
	if (may_be_starting_thread(mutator) && os_cxx_has_threads())
		scan_top_of(mutator, visitor);
}
