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
/* How often that was called. What it finds depends on the heap, and cannot be cached. */
uint64_t lookahead_count(void);

/*
 * Each machine has an emulator. It works on a copy of the registers, knows moves, integer
 * arithmetic and branches, and passes over the rest, so the outcome is a good guess.
 *
 * It runs up to a system call, or out of steps. If that leaves it in a long copy, it skips to the
 * end of the copy and runs a little further. A vector that has waited for that end since before the
 * interruption is then loaded again from the copy's source, to show where it began.
 */
void lookahead_emulate(const struct context *context);

/* What the emulator runs on. They take any address. */
bool lookahead_take_step(void);
void lookahead_fetch(uintptr_t address, void *to, size_t size);
void lookahead_load(uintptr_t address, void *to, size_t size);
void lookahead_store(uintptr_t address, const void *from, size_t size);
