// SPDX-License-Identifier: MIT
/* A program for libgc, which frees some objects by hand. */
#define GC_THREADS
#include <gc.h>

#include <signal.h>

/* So many that the thread shares the first ones with other threads. */
enum { FREED = 20000 };

void *old, *atomic, *uncollectable, *freed[FREED], *lookalike;

int main(void)
{
	GC_INIT();
	old = GC_MALLOC(24);
	GC_gcollect();
	GC_disable();
	atomic = GC_MALLOC_ATOMIC(100);
	uncollectable = GC_MALLOC_UNCOLLECTABLE(24);
	lookalike = GC_MALLOC(40);
	for (int i = 0; i < FREED; i++)
		freed[i] = GC_MALLOC(40);
	for (int i = 0; i < FREED; i++)
		GC_FREE(freed[i]);
	*(void **)lookalike = *(void **)freed[FREED - 1];
	return raise(SIGTRAP);
}
