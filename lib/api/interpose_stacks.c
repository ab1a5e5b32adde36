// SPDX-License-Identifier: MIT
/* The calls that move a thread to another stack. */
#include "os/libc.h"
#include "os/signals.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"
#include "thread/switches.h"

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

EXPORT int swapcontext(ucontext_t *from, const ucontext_t *to)
{
	struct switch_record record;

	/* `from` may be no root, so the callers' registers are kept in this frame as well. */
	__builtin_unwind_init();
	prepare_switch(to);
	context_capture(&record.context);
	switch_seal(&record, __builtin_return_address(0));

	int result = LIBC(swapcontext)(from, to);

	switch_unseal(&record);
	PGC_KEEP_ALIVE(from);
	return result;
}

EXPORT int setcontext(const ucontext_t *to)
{
	prepare_switch(to);
	return LIBC(setcontext)(to);
}
