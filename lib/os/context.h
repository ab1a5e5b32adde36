/* SPDX-License-Identifier: MIT */
/* A stopped thread's registers. The rest of the library knows no machine. */
#pragma once
#include "base/base.h"

enum { CONTEXT_REGISTERS = 32 };

struct context {
	uintptr_t pc, sp;
	uintptr_t registers[CONTEXT_REGISTERS]; /* by DWARF number; 0 where nothing was saved */
	bool interrupted; /* by a signal: every register counts, and so does the red zone */
};

/* From the third argument of an SA_SIGINFO handler. Async-signal-safe. */
void context_from_signal(struct context *context, const void *ucontext);

/*
 * The caller's callee-saved registers, with the pc and sp that it has when this call returns.
 * They describe the thread for as long as the caller's frame lives.
 */
void context_capture(struct context *context);

/* Whether the thread was interrupted with a word half copied or half cleared. Async-signal-safe. */
bool context_is_mid_pointer(const struct context *context);

/* DWARF's numbers for this machine. Sets of registers have a bit for each number. */
extern const struct context_abi {
	uint8_t sp, frame_pointer, pc;
	uint32_t preserved, scratch; /* across a call, and not */
	unsigned int red_zone; /* bytes */
	unsigned int entry_frame; /* from sp to the caller's sp, as a function begins */
} context_abi;

/* What a signal interrupted, given the stack from the sp that its handler returns with. */
bool context_from_signal_frame(struct context *context, struct range frame);
