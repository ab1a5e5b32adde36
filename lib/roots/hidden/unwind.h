/* SPDX-License-Identifier: MIT */
/*
 * Walks a stopped thread's frames, and says which values belong to each. It allocates nothing, and
 * reads only loaded objects and the stacks that it is given. One thread at a time may use it, under
 * the loader's lock.
 */
#pragma once
#include "roots/hidden/unwind_profile.h"

struct stacks {
	const struct range *ranges;
	size_t count;
};

struct frame {
	const struct unwind_function *function; /* valid until the next step */
	uintptr_t end; /* the caller's sp */
	uint32_t saved; /* the registers that it has put aside for its caller */
	const struct profile *profile; /* the same; NULL for a signal's frame */
	struct range read; /* covers the stack that its rules have read */
	bool involves_scratch; /* its rules read or set a scratch register */
	uint32_t changed; /* the registers in which the caller differs */
	struct context caller; /* only those, pc and sp; but all of it for a signal's frame */
};

enum unwind_result {
	UNWIND_STEPPED,
	UNWIND_OUTERMOST, /* the frame has no caller */
	UNWIND_LOST, /* nothing is known of the frame */
};

/* Returns 0, or -1 through fail(). */
int unwind_init(void);
/* Call before a walk if an object may have been loaded or unloaded since the last. */
void unwind_refresh(void);

/* Changes when code is unloaded, which outdates all that was learnt from frames. */
uint64_t unwind_generation(void);

/* Describes the frame that `context` is in. */
enum unwind_result unwind_describe(const struct context *context, struct stacks stacks,
				   struct frame *frame);

/* After UNWIND_STEPPED: turns `context` into the caller's. */
static force_inline void unwind_leave(struct context *context, const struct frame *frame)
{
	if (unlikely(!frame->profile)) {
		*context = frame->caller;
		return;
	}
	for (uint32_t left = frame->changed; left; left &= left - 1)
		context->registers[__builtin_ctz(left)] =
			frame->caller.registers[__builtin_ctz(left)];
	context->pc = frame->caller.pc;
	context->sp = frame->caller.sp;
	context->interrupted = false;
}

/* Both in one. Only UNWIND_STEPPED fills in `caller`. */
enum unwind_result unwind_step(const struct context *context, struct stacks stacks,
			       struct frame *frame, struct context *caller);

/* For a backtrace: both in one, in place, and without decoding the function's code. */
enum unwind_result unwind_to_caller(struct context *context, struct stacks stacks);

/* From `address` to the end of its stack. Empty if it lies in none. */
static inline struct range stacks_from(struct stacks stacks, uintptr_t address)
{
	for (size_t i = 0; i < stacks.count; i++)
		if (range_contains(stacks.ranges[i], address))
			return (struct range){ address, stacks.ranges[i].end };
	return (struct range){ address, address };
}

reads_any_memory static inline bool stacks_read(struct stacks stacks, uintptr_t address, void *to,
						size_t size)
{
	if (!address || range_size(stacks_from(stacks, address)) < size)
		return false;
	/* With a constant size there is no call, which a sanitizer would check. */
	if (size == sizeof(uintptr_t))
		__builtin_memcpy(to, (const void *)address, sizeof(uintptr_t));
	else
		for (size_t i = 0; i < size; i++)
			((char *)to)[i] = ((const volatile char *)address)[i];
	return true;
}
