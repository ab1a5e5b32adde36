// SPDX-License-Identifier: MIT
#include "roots/backtrace.h"
#include "os/os.h"
#include "os/peek.h"
#include "roots/hidden/unwind.h"
#include "roots/registry.h"

/* On a stack that nobody declared, a larger frame ends the walk. */
#define MAX_UNDECLARED_FRAME (16 * KIB)

struct walk {
	struct context context;
	struct range stack; /* what is known to be readable */
	bool may_go_on; /* beyond that */
};

static void find_stack(struct walk *walk)
{
	const struct range handlers = this_mutator.signal_stack;
	const uintptr_t sp = walk->context.sp;
	const uintptr_t end = range_contains(handlers, sp) ? handlers.end : known_stack_end(sp);

	walk->stack = (struct range){ sp, end ?: align_up(sp, OS_PAGE_SIZE) };
	walk->may_go_on = !end;
}

/* Past its outermost frame, a fiber's tables may lead anywhere. */
static bool extend_stack(struct walk *walk)
{
	struct range page = { walk->stack.end, walk->stack.end + OS_PAGE_SIZE };

	walk->stack.end = page.end;
	return walk->may_go_on && page.start - walk->context.sp < MAX_UNDECLARED_FRAME &&
	       os_is_readable(page);
}

static bool step(struct walk *walk)
{
	enum unwind_result result;

	do
		result = unwind_to_caller(&walk->context, (struct stacks){ &walk->stack, 1 });
	while (result == UNWIND_LOST && extend_stack(walk));
	/* A handler may have had a stack of its own. */
	if (result == UNWIND_STEPPED && walk->context.interrupted)
		find_stack(walk);
	return result == UNWIND_STEPPED && walk->context.pc;
}

size_t backtrace_take(uintptr_t callers_sp, uintptr_t *calls, size_t most)
{
	struct walk walk;
	size_t count = 0;

	unwind_refresh();
	context_capture(&walk.context);
	find_stack(&walk);
	while (walk.context.sp < callers_sp)
		if (!step(&walk))
			return 0;
	do {
		if (count == most)
			return most + 1;
		/* A call may be its function's last instruction. */
		calls[count++] = walk.context.pc - !walk.context.interrupted;
	} while (step(&walk));
	return count;
}
