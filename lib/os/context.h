/* SPDX-License-Identifier: MIT */
/* A stopped thread's registers. The rest of the library knows no machine. */
#pragma once
#include "base/base.h"

enum { CONTEXT_REGISTERS = 32, CONTEXT_VECTORS = 32, CONTEXT_VECTOR_WORDS = 8 };

struct context {
	uintptr_t pc, sp;
	uintptr_t registers[CONTEXT_REGISTERS]; /* by DWARF number; 0 where nothing was saved */
	bool interrupted; /* by a signal: every register counts, and so does the red zone */
	uintptr_t thread_pointer;
	const void *signal_frame; /* with the flags and vector registers; NULL if there are none */
};

struct vectors {
	uintptr_t words[CONTEXT_VECTORS][CONTEXT_VECTOR_WORDS];
};

/* From the third argument of an SA_SIGINFO handler. Async-signal-safe. */
void context_from_signal(struct context *context, const void *ucontext);

/*
 * The caller's callee-saved registers, with the pc and sp that it has when this call returns.
 * They describe the thread for as long as the caller's frame lives.
 */
void context_capture(struct context *context);

/* What the machine lacks, or the context does not have, is 0. */
void context_vectors(const struct context *context, struct vectors *vectors);

/* For its handler: zeroes the gaps by which the kernel aligns a signal's frame. */
void context_clear_padding(const struct context *context);

/* Whether it was interrupted as a system call returned. If so, *result is the kernel's. */
bool context_call_result(const struct context *context, long *result);
/* Whether the signal woke it in a system call, which now fails with EINTR or is restarted. */
bool context_was_asleep(const struct context *context);
/* Whether that sleep was for a condition, a semaphore or a thread; not for a lock. */
bool context_awaits_event(const struct context *context);
/* If it was for a lock, with no time limit: the address of that. Otherwise 0. */
uintptr_t context_awaited_lock(const struct context *context);

/* Zeroes the vector registers. A program may never write some, so they would be roots for good. */
void context_clear_vectors(void);

/* DWARF's numbers for this machine. Sets of registers have a bit for each number. */
extern const struct context_abi {
	uint8_t sp, frame_pointer, pc;
	uint32_t preserved, scratch; /* across a call, and not */
	unsigned int red_zone; /* bytes */
	unsigned int entry_frame; /* from sp to the caller's sp, as a function begins */
} context_abi;

/* What a signal interrupted, given the context and the stack that its handler returns with. */
bool context_from_signal_frame(struct context *context, const struct context *handler,
			       struct range frame);
