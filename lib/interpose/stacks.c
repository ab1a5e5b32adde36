// SPDX-License-Identifier: MIT
/* The calls that move a thread to another stack. */
#include "os/libc.h"
#include "os/signals.h"
#include "os/system_call.h"
#include "roots/switches.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

#include <ucontext.h>

USES_LIBC(sigaltstack)
USES_LIBC(swapcontext)
USES_LIBC(setcontext)

static struct range extent(const stack_t *stack)
{
	return (struct range){ (uintptr_t)stack->ss_sp, (uintptr_t)stack->ss_sp + stack->ss_size };
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *former)
{
	struct range wanted = { 0 };

	if (stack && !(stack->ss_flags & SS_DISABLE))
		wanted = extent(stack);
	mutator_note_stack(wanted);

	int result = LIBC(sigaltstack)(stack, former);

	if (result == 0 && stack)
		this_mutator.signal_stack = wanted;
	return result;
}

static void prepare_switch(const ucontext_t *to)
{
	uint64_t spared = stop_signal_spare(os_signals_of(&to->uc_sigmask));

	mutator_note_stack(extent(&to->uc_stack));
	/* A copy will not do: a context points into itself. */
	if (spared != os_signals_of(&to->uc_sigmask))
		os_set_signals((sigset_t *)&to->uc_sigmask, spared);
}

_Static_assert(sizeof(struct switch_record) == OS_SWITCH_RECORD_SIZE &&
		       offsetof(struct switch_record, context) == OS_SWITCH_CONTEXT_OFFSET,
	       "swapcontext knows the layout");

/* The context that is left may be no root, but the record has the callers' registers as well. */
__attribute__((used)) struct os_switch
prepare_swap(struct switch_record *record, const ucontext_t *to, const void *return_address)
{
	void *swap = LIBC(swapcontext);

	prepare_switch(to);
	switch_seal(record, return_address);
	return (struct os_switch){ swap, os_is_in_libc((uintptr_t)swap) ? return_address : NULL };
}

OS_DEFINE_SWAPCONTEXT(prepare_swap, switch_unseal);

EXPORT int setcontext(const ucontext_t *to)
{
	prepare_switch(to);
	return LIBC(setcontext)(to);
}
