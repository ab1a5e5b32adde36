/* SPDX-License-Identifier: MIT */
/* Pointers that optimised code holds only in pieces, or as a combination of values. */
#pragma once
#include "roots/hidden/unwind.h"
#include "roots/roots.h"

/* Returns 0, or -1 through fail(). */
int derived_init(void);

/*
 * Reports what one stopped thread's values may combine into; plain words are the caller's job.
 * `stacks` is all that may be read of its stacks, the one that holds context->sp first.
 * With no `context`, no thread is on the stack, and pgc_stack_park has not left it.
 * Sets is_incomplete if some frame is unknown, or has too much to try. On the terms of unwind_step.
 */
void derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor);
