// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default collector=g1 drop-in
/* A coroutine's stack is 100 MB deep: in a mapping, declared to libgc, and in the heap. */
#include "texts.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_SIZE = 256 << 20, DEPTH = 10000, FRAME_SIZE = 10000 };

static long wrong;

static NOINLINE void descend(long level)
{
	volatile char padding[FRAME_SIZE];
	char *volatile text = new_text("deep");

	padding[0] = 0;
	if (level < DEPTH)
		descend(level + 1);
	else
		overwrite_garbage();
	wrong += padding[0] + (strcmp(text, "deep") != 0);
}

static void run_undeclared(void)
{
	descend(0);
}

static void run_on(char *stack, size_t size, void (*body)(void))
{
	ucontext_t caller, coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, body, 0);
	swapcontext(&caller, &coroutine);
}

static char *mapping;

#ifdef LIBGC
static void *declare(void *base)
{
	GC_set_stackbottom(NULL, base);
	return NULL;
}

static void run_declared(void)
{
	struct GC_stack_base own, inner = { .mem_base = mapping + STACK_SIZE };

	GC_get_my_stackbottom(&own);
	GC_call_with_alloc_lock(declare, &inner);
	descend(0);
	GC_call_with_alloc_lock(declare, &own);
}
#endif

int main(void)
{
	mapping =
		mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	start();
	run_on(mapping, STACK_SIZE, run_undeclared);
#ifdef LIBGC
	run_on(mapping, STACK_SIZE, run_declared);
#endif
	munmap(mapping, STACK_SIZE);
	run_on(new_bytes(STACK_SIZE / 2), STACK_SIZE / 2, run_undeclared);
	return report(wrong);
}
