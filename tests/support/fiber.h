/* SPDX-License-Identifier: MIT */
/* Fibers with registered stacks, switched in each of the ways that programs use. */
#pragma once
#include <pagegc/roots.h>

#include <ucontext.h>

enum switching {
	BY_SWAPCONTEXT,
	BY_SWAPCONTEXT_PARKING, /* through pgc_stack_park */
#ifdef __x86_64__
	BY_PUSHING, /* the registers, on the stack that is left */
	BY_STORING_PARKING, /* the registers go where no root is */
#endif
	SWITCHINGS,
};

enum { FIBER_STACK_SIZE = 128 << 10, FIBER_GUARD_SIZE = 12 << 10 };

struct place {
	pgc_stack *stack;
	ucontext_t context;
	uintptr_t registers[7];
};

/* In memory from malloc, so nothing in it is a root. */
struct fiber {
	enum switching switching;
	void (*body)(struct fiber *fiber);
	uintptr_t number; /* the body's own */
	bool has_ended;
	char *memory;
	struct place own, resumer;
};

struct fiber *fiber_new(enum switching switching, void (*body)(struct fiber *fiber),
			uintptr_t number);
/* Before it starts: moves it to a stack of FIBER_STACK_SIZE, which the caller must remove. */
void fiber_use_stack(struct fiber *fiber, char *memory);
void fiber_free(struct fiber *fiber);

/* From a thread's own stack. Returns when the fiber yields or ends. */
void fiber_resume(struct fiber *fiber);
void fiber_yield(struct fiber *fiber);
