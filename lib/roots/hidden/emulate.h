/* SPDX-License-Identifier: MIT */
/*
 * Emulates what an interrupted thread will do next, on a copy of its registers. It knows moves,
 * integer arithmetic and branches, and passes over the rest, so the outcome is a good guess.
 */
#pragma once
#include "os/context.h"

enum { EMULATION_MAX_ACCESS = CONTEXT_VECTOR_WORDS * sizeof(uintptr_t) };

/* The memory that it runs on. The functions must take any address. */
struct emulation {
	void (*fetch)(struct emulation *emulation, uintptr_t address, void *to, size_t size);
	void (*load)(struct emulation *emulation, uintptr_t address, void *to, size_t size);
	void (*store)(struct emulation *emulation, uintptr_t address, const void *from,
		      size_t size);
	unsigned int steps; /* instructions left; the functions may change it */
};

/*
 * Runs up to a system call, or out of steps. If that leaves it in a long copy, it skips to the end
 * of the copy and runs a little further. A vector that has waited for that end since before the
 * interruption is then loaded again from the copy's source, so that `load` sees where it began.
 */
void context_emulate(const struct context *context, struct emulation *emulation);
