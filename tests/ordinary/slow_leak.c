// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in
/* One object in 100 leaks. An allocation must fail soon after the heap is full, and no sooner. */
#include "ordinary.h"

#include <errno.h>

enum { HEAP_MIB = 32, CELL = 64, CELLS = (HEAP_MIB << 20) / CELL, LISTS = 1024 };

/* There are many, so that a stale word keeps little. */
static void **volatile lists[LISTS];

int main(void)
{
	long kept = 0;
	clock_t full = 0;
	void **node;

	start_within(HEAP_MIB);
	for (long i = 0; (node = new_pointers(7)); i++) {
		if (i % 100)
			continue;
		node[0] = lists[kept % LISTS];
		lists[kept % LISTS] = node;
		if (++kept == CELLS / 10 * 9)
			full = clock();
		if (full && kept % 64 == 0 && clock() - full > 5 * CLOCKS_PER_SEC)
			return puts("still running"), 1;
	}
	if (!full || errno != ENOMEM)
		return printf("failed at %ld%%: %m\n", 100 * kept / CELLS), 1;
	printf("ENOMEM at %ld%%, after %.1f s of CPU above 90%%\n", 100 * kept / CELLS,
	       (double)(clock() - full) / CLOCKS_PER_SEC);

	for (size_t i = 0; i < LISTS; i += 2)
		lists[i] = NULL;
	make_garbage(4 * HEAP_MIB);
	return 0;
}
