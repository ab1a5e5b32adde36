// SPDX-License-Identifier: MIT
/* Which memory holds a stopped thread's frames. */
#include "os/peek.h"
#include "os/tls.h"
#include "thread/derived.h"
#include "thread/scan.h"

/* Where a stack that nobody declared is taken to end, if its mapping goes on. */
#define UNKNOWN_STACK_LIMIT (64 * MIB)

static struct range own_stack(const struct mutator *mutator)
{
	struct range stack = mutator->stack;
	uintptr_t thread_locals = tls_static_range(mutator->thread_pointer).start;

	if (range_contains(stack, thread_locals))
		stack.end = thread_locals;
	/* The kernel leaves a gap below the main stack, however far that has grown. */
	if (mutator->is_main && (!range_contains(stack, mutator->lowest_root) ||
				 range_contains(mutator->inner_stacks, mutator->lowest_root)))
		stack = os_mapped_tail((struct range){ 0, stack.end });
	return stack;
}

static struct range scan_other_stack(const struct mutator *mutator, struct root_visitor *visitor)
{
	struct range frames = { mutator->lowest_root, mutator->signal_stack.end };

	if (!range_contains(mutator->signal_stack, frames.start))
		frames.end =
			min_size(os_mapping_end(frames.start), frames.start + UNKNOWN_STACK_LIMIT);
	return scan_words_warily(frames, visitor);
}

bool scan_stacks(const struct mutator *mutator, struct root_visitor *visitor)
{
	const struct context *context = mutator->context;
	struct range own = own_stack(mutator);
	struct range stacks[2] = { { mutator->lowest_root, own.end } };
	bool on_own = range_contains(own, mutator->lowest_root);

	scan_words((struct range){ (uintptr_t)context->registers,
				   (uintptr_t)(context->registers + CONTEXT_REGISTERS) },
		   visitor);
	if (on_own && !range_contains(mutator->inner_stacks, mutator->lowest_root)) {
		scan_words(stacks[0], visitor);
		return derived_scan(context, stacks, 1, visitor);
	}

	/* Nothing says how deep the thread was when it left its own stack. */
	if (!on_own)
		stacks[0] = scan_other_stack(mutator, visitor);
	stacks[1] = os_mapped_tail(own);
	scan_words(stacks[1], visitor);
	return derived_scan(context, stacks, 2, visitor);
}
