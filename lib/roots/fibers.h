/* SPDX-License-Identifier: MIT */
/* Which fibers a pause must look at: those that are not settled, in the sense of idle.h. */
#pragma once
#include "roots/registry.h"

/* Under ranges_lock, as the stack enters and leaves fiber_stacks. */
void fiber_enlist(struct pgc_stack *stack);
void fiber_delist(struct pgc_stack *stack);

void fiber_announce(struct pgc_stack *stack);

/*
 * On the fiber, before it changes `parked`. The thread may be stopped at any instruction, but the
 * frames are as they were recorded until this returns, and no pause records them from its start on.
 */
static inline void fiber_begin_change(struct pgc_stack *stack)
{
	WRITE_ONCE(stack->stillness, CANNOT_SETTLE);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (unlikely(READ_ONCE(stack->must_announce)))
		fiber_announce(stack);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* After it has set `parked`. */
static inline void fiber_has_parked(struct pgc_stack *stack)
{
	store_release(stack->stillness, HAS_RUN);
}

/* These two come before the threads are scanned, which sets `has_thread`. */
void fibers_unsettle_resumed(void);
void fibers_begin_uncached_scan(void);
void scan_unsettled_fibers(struct root_visitor *visitor);
/* Under ranges_lock. */
void fibers_each_unsettled(void (*visit)(const struct pgc_stack *stack));
