// SPDX-License-Identifier: MIT
/*
 * std::stable_sort and its kin move elements to a buffer from the nothrow form of operator new. All
 * else that they do is inline, so a thread's last few blocks of that form are roots for as long as
 * its stack points into them.
 */
#include "os/rebind.h"
#include "roots/holds.h"
#include "roots/scan.h"

static void *new_nothrow(size_t size, const void *tag);

/* Not exported: a link with -static-libstdc++ would then leave the real one out. */
static struct rebinding operator_new = { .name = "_ZnwmRKSt9nothrow_t",
					 .to = new_nothrow,
					 .is_private = true };

__attribute__((constructor)) static void offer_new_nothrow(void)
{
	rebind_offer(&operator_new);
}

static void *new_nothrow(size_t size, const void *tag)
{
	static __thread unsigned int count;
	void *block = ((__typeof__(&new_nothrow))operator_new.from)(size, tag);
	struct temporary_buffer *buffer = &this_mutator.temporaries[count++ % MAX_TEMPORARIES];

	WRITE_ONCE(buffer->start, 0);
	store_release(buffer->size, size);
	store_release(buffer->start, (uintptr_t)block);
	return block;
}

reads_any_memory static bool has_word_in(const uintptr_t *word, const uintptr_t *end,
					 struct range block)
{
	while (word < end && READ_ONCE(*word) - block.start > range_size(block))
		word++;
	return word < end;
}

static bool may_be_in_use(const struct mutator *mutator, struct range block)
{
	const uintptr_t *registers = mutator->context->registers;
	uintptr_t lowest = align_up(mutator->lowest_root, sizeof(lowest));

	/* Nothing is known of the frames that a thread on another stack has left. */
	return !range_contains(mutator->stack, lowest) ||
	       range_contains(mutator->inner_stacks, lowest) ||
	       has_word_in(registers, registers + CONTEXT_REGISTERS, block) ||
	       has_word_in((const uintptr_t *)lowest, (const uintptr_t *)own_stack_end(mutator),
			   block);
}

void scan_temporary_buffers(struct mutator *mutator, struct root_visitor *visitor)
{
	for (size_t i = 0; i < MAX_TEMPORARIES; i++) {
		struct temporary_buffer *buffer = &mutator->temporaries[i];
		uintptr_t start = load_acquire(buffer->start);
		struct range block = { start, start + READ_ONCE(buffer->size) };

		/* The program's operator new may be the collector's. */
		if (!start || may_point_into_heap(start))
			continue;
		scan_enter(PGC_ROOT_RUNTIME, mutator->tid, 0);
		if (may_be_in_use(mutator, block))
			scan_words_warily(block, visitor);
		else if (!READ_ONCE(mutator->blocking)) /* or it may be setting the entry */
			WRITE_ONCE(buffer->start, 0);
	}
}

bool has_temporary_buffers(const struct mutator *mutator)
{
	for (size_t i = 0; i < MAX_TEMPORARIES; i++) {
		uintptr_t start = READ_ONCE(mutator->temporaries[i].start);

		if (start && !may_point_into_heap(start))
			return true;
	}
	return false;
}
