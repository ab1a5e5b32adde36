/* SPDX-License-Identifier: MIT */
/* The calling thread's cursors, as inline allocation sees them. */
#pragma once
#include "heap/cell_table.h"

/* Never written to. */
extern char empty_cursors[CELL_BINS * CELL_CURSOR_SIZE];

/* Its next allocation then takes the slow path, which shows them again. Async-signal-safe. */
static inline void cursors_hide(void)
{
	WRITE_ONCE(pgc_thread_buffer.cursors, empty_cursors);
}

static inline bool cursors_are_hidden(void)
{
	return READ_ONCE(pgc_thread_buffer.cursors) == empty_cursors;
}

static inline void cursors_show(void *cursors)
{
	WRITE_ONCE(pgc_thread_buffer.cursors, cursors);
}

/* A busy thread is not stopped, so its cursors stay its own. */
static force_inline void cursors_set_busy(bool busy)
{
	/* The stop signal runs on this thread, so only the compiler must keep the order. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(pgc_thread_buffer.busy, busy);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}
