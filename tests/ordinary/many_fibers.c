// SPDX-License-Identifier: MIT
// build: gcc -O0
// build: gcc -O2
// build: clang -O2
// on: default
/*
 * Each fiber keeps 32 bytes, makes garbage and leaves by swapcontext. Collections leave many
 * addresses in dead frames, and sums of those must keep no garbage alive.
 */
#include "ordinary.h"

#include <pagegc/roots.h>
#include <ucontext.h>

enum { FIBERS = 1000, STACK_SIZE = 64 << 10, ROUNDS = 30, MOST_KEPT_EACH = 2048 };

static ucontext_t *fibers, scheduler;
static long wrong;

static void run(int number)
{
	for (;;) {
		int *kept = pgc_new_bytes(32);

		for (int i = 0; i < 300; i++)
			wrong += !pgc_new_pointers(7);
		*kept = number;
		swapcontext(&fibers[number], &scheduler);
		wrong += *kept != number;
	}
}

static NOINLINE void make_fiber(int number)
{
	void *stack = calloc(1, STACK_SIZE);

	if (!pgc_stack_add(stack, STACK_SIZE) || getcontext(&fibers[number]))
		abort();
	fibers[number].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
	makecontext(&fibers[number], (void (*)(void))run, 1, number);
}

int main(void)
{
	struct pgc_stats stats;

	start();
	fibers = calloc(FIBERS, sizeof(*fibers));
	for (int i = 0; i < FIBERS; i++)
		make_fiber(i);
	for (int turn = 0; turn < FIBERS * ROUNDS; turn++)
		swapcontext(&scheduler, &fibers[turn % FIBERS]);
	collect();
	pgc_get_stats(&stats);
	printf("%zu bytes are kept for each fiber\n", (size_t)stats.heap_used / FIBERS);
	return report(wrong + (stats.heap_used > FIBERS * MOST_KEPT_EACH));
}
