// SPDX-License-Identifier: MIT
/* What a parked fiber adds to a young pause, and pgc_stack_park to a switch. */
#include "support/chain.h"
#include "support/child.h"
#include "support/fiber.h"

#include "base/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 7, SWITCHES = 20000, DEPTH = 4 };

static no_inline void descend(struct fiber *fiber, int depth)
{
	struct chain *chain = new_chain(depth);

	if (depth > 1)
		descend(fiber, depth - 1);
	else
		while (!fiber->has_ended)
			fiber_yield(fiber);
	check_chain(chain, depth);
}

static void wait_deep(struct fiber *fiber)
{
	descend(fiber, DEPTH);
}

static struct fiber **fibers;

static void switch_often(void)
{
	for (int i = 0; i < SWITCHES / 2; i++)
		fiber_resume(fibers[0]);
}

/* The serial collector works on the calling thread, and other programs do not count. */
static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static double least_ns(void (*work)(void))
{
	uint64_t least = UINT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = cpu_ns();

		work();
		least = min_size(least, cpu_ns() - start);
	}
	return (double)least;
}

static void measure(const char *name, enum switching switching, size_t count)
{
	fibers = calloc(count, sizeof(struct fiber *));
	CHECK(fibers);
	for (size_t i = 0; i < count; i++)
		fiber_resume(fibers[i] = fiber_new(switching, wait_deep, 0));
	printf("%-32s%8zu%12.2f", name, count, least_ns(pgc_collect_young) / NS_PER_MS);
	printf("%12.0f\n", least_ns(switch_often) / SWITCHES);
	for (size_t i = 0; i < count; i++)
		fiber_free(fibers[i]);
	free(fibers);
	pgc_collect();
}

int main(void)
{
	static const char *const names[] = { "swapcontext", "swapcontext, pgc_stack_park",
					     "by hand", "by hand, pgc_stack_park" };

	CHECK(pgc_init("collector=serial") == 0);
	printf("Processor time, the least of %d rounds\n", ROUNDS);
	printf("%-32s%8s%12s%12s\n", "Switch", "fibers", "pause, ms", "switch, ns");
	for (enum switching switching = 0; switching < SWITCHINGS; switching++)
		for (size_t count = 1000; count <= 10000; count *= 10)
			measure(names[switching], switching, count);
	return 0;
}
