// SPDX-License-Identifier: MIT
// build: gcc -O2
// build: clang -O0
// on: default drop-in
/* Coroutines share one stack. Each saves its part of that before it calls swapcontext. */
#include "texts.h"

#include <ucontext.h>

enum { COROUTINES = 2, ROUNDS = 4, STACK_SIZE = 256 << 10 };

static struct coroutine {
	ucontext_t context;
	size_t size;
	char copy[STACK_SIZE / 16] __attribute__((aligned(16)));
} coroutines[COROUTINES], *current;

static char stack[STACK_SIZE] __attribute__((aligned(16)));
static ucontext_t scheduler;
static long wrong, steps;
static bool is_done;

static NOINLINE void save_stack(void)
{
	char *lowest = __builtin_frame_address(0);

	current->size = stack + STACK_SIZE - lowest;
	memcpy(current->copy, lowest, current->size);
}

static NOINLINE void yield(void)
{
	save_stack();
	wrong += swapcontext(&current->context, &scheduler) != 0;
}

static void run(void)
{
	for (char *text = new_lone_text("local");; yield()) {
		wrong += check_text("coroutine", text, "local");
		steps++;
	}
}

static NOINLINE void resume(void)
{
	if (current->size) {
		memcpy(stack + STACK_SIZE - current->size, current->copy, current->size);
	} else {
		getcontext(&current->context);
		current->context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
		makecontext(&current->context, run, 0);
	}
	swapcontext(&scheduler, &current->context);
}

/* A coroutine that returns ends the process with 0. */
static void check_done(void)
{
	if (!is_done)
		abort();
}

int main(void)
{
	start();
	atexit(check_done);
	for (int i = 0; i < ROUNDS * COROUTINES; i++) {
		current = &coroutines[i % COROUTINES];
		resume();
		overwrite_garbage();
	}
	is_done = true;
	return report(wrong + (steps != ROUNDS * COROUTINES));
}
