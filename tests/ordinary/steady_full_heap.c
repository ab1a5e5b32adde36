// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in
/* Live data that fits and does not grow is never refused, however hard the collector works. */
#include "ordinary.h"

enum { HEAP_MIB = 16, CELL = 64, COUNT = (HEAP_MIB << 20) / 100 * 95 / (CELL + sizeof(void *)) };

int main(void)
{
	start_within(HEAP_MIB);

	long **table = new_pointers(COUNT);
	long wrong = 0;

	/* Longer than a leak would last. */
	for (long i = 0; i < COUNT || i % 4096 || clock() < 2 * CLOCKS_PER_SEC; i++) {
		long slot = i < COUNT ? i : random() % COUNT, *object = new_bytes(CELL - 8);

		if (!object)
			return printf("allocation %ld failed\n", i), 1;
		*object = slot;
		if (i < COUNT || i % 8 == 0)
			table[slot] = object;
	}
	for (long i = 0; i < COUNT; i++)
		wrong += *table[i] != i;
	return report(wrong);
}
