/* SPDX-License-Identifier: MIT */
/*
 * A thread may be interrupted with one piece of a pointer in a register and the other in the heap,
 * or with two pointers half swapped. Only its code can say which pieces belong together, so its
 * next instructions are emulated, on a copy of the memory that they touch.
 */
#pragma once
#include "roots/hidden/pieces.h"
#include "roots/hidden/unwind.h"

/* Returns 0, or -1 through fail(). */
int lookahead_init(void);

/*
 * Reports each pointer that a coming load or store cuts, and hides the torn slots that stores will
 * mend. On the terms of unwind_step.
 */
void lookahead_scan(const struct context *context, struct stacks stacks,
		    const struct pieces *pieces);
