// SPDX-License-Identifier: MIT
// build: clang -O2
// build: gcc -O2 -DIN_REGISTERS
// on: default moving drop-in
/* A struct is popped into a local, which then holds the only reference, unaligned or cut in two. */
#include "ordinary.h"

#ifdef IN_REGISTERS
struct job {
	bool is_urgent;
	int tries;
	long *payload;
	int priority;
};
#else
struct job {
	int tries;
	long *payload;
};
#endif

static struct job *volatile queue, *volatile retry;

static NOINLINE void fill(long id)
{
	queue->payload = new_bytes(16);
	*queue->payload = id;
}

static NOINLINE void work(int tries)
{
	*(long *volatile *)&queue->payload = NULL;
	wipe_stack();
	collect();
	for (int i = 0; i < 100000; i++)
		*(volatile long *)new_bytes(16) = -1 - tries;
}

static NOINLINE void try_once(void)
{
	struct job job = *queue;

	work(job.tries);
	*retry = job;
}

int main(void)
{
	long wrong = 0;

	start();
	queue = new_pointers(3);
	retry = new_pointers(3);
	for (long id = 1; id <= 20; id++) {
		fill(id);
		wipe_stack();
		try_once();
		wrong += *retry->payload != id;
	}
	return report(wrong);
}
