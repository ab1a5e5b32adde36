/* SPDX-License-Identifier: MIT */
/* Makes a rare interruption certain: runs a copy once for each instruction, and collects there. */
#pragma once
#include "ordinary.h"

#include <sched.h>
#include <signal.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, GREGS_FLAGS = 17 };

static volatile long steps_left;
static volatile bool is_copying, is_left_to_other, is_collection_due;

/* What has been freed or moved gets other contents. */
static void collect_and_reuse(void)
{
#ifdef LIBGC
	collect();
#else
	pgc_collect_young();
#endif
	for (int i = 0; i < 10000; i++)
		*(volatile long *)new_bytes(sizeof(long)) = -1;
}

static void *collect_when_due(void *unused)
{
	for (;; sched_yield()) {
		if (is_collection_due) {
			collect_and_reuse();
			is_collection_due = false;
		}
	}
	return unused;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *flags = (greg_t *)&((ucontext_t *)context)->uc_mcontext + GREGS_FLAGS;

	(void)number;
	(void)info;
	*flags |= TRAP_FLAG;
	if (is_copying && steps_left--)
		return;
	*flags &= ~TRAP_FLAG;
	if (is_copying && !is_left_to_other)
		collect_and_reuse();
	for (is_collection_due = is_copying && is_left_to_other; is_collection_due;)
		sched_yield();
}

/* Values that an earlier call has left in registers would pin objects. */
static NOINLINE void step_through(void (*copy)(void))
{
	is_copying = true;
	__asm__ volatile(".irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
			 "xor %%\\r, %%\\r\n"
			 ".endr\n"
			 "int3"
			 :
			 :
			 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
	copy();
	is_copying = false;
}

/* First the interrupted thread collects, and then another. Returns the sum of `count_wrong`. */
static long collect_at_each_instruction(void (*prepare)(void), void (*copy)(void),
					long (*count_wrong)(void))
{
	static struct sigaction action;
	pthread_t thread;
	long wrong = 0;

	action.sa_sigaction = on_trap;
	action.sa_flags = SA_SIGINFO;
	sigaction(SIGTRAP, &action, NULL);
	/* The loader binds its calls. */
	prepare();
	copy();
	for (int pass = 0; pass < 2; pass++) {
		is_left_to_other = pass;
		if (is_left_to_other)
			pthread_create(&thread, NULL, collect_when_due, NULL);
		for (long step = 0; !step || steps_left < 0; step++) {
			prepare();
			wipe_stack();
			steps_left = step;
			step_through(copy);
			wrong += count_wrong();
		}
	}
	return wrong;
}

/* Far from the objects before, whose neighbours an interrupted function pins. */
static inline long *new_number(long value)
{
	*(volatile char *)new_bytes(4000) = 0;

	long *number = (long *)new_bytes(sizeof(*number));

	*number = value;
	return number;
}
