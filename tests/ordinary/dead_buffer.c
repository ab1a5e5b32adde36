// SPDX-License-Identifier: MIT
// build: gcc -O0
// build: gcc -O1
// build: gcc -O2
// build: clang -O0
// build: clang -Os
// build: clang -O2
// on: default moving drop-in
/*
 * One buffer at a time is live, and the heap has no room for two. What an earlier job left on the
 * stack must not fail the next.
 */
#include "ordinary.h"

#include <string.h>

enum { HEAP_MIB = 32 };

#ifdef __OPTIMIZE__
#define MOST_USED (HEAP_MIB << 20)
#else
/* The last buffer is still in its variable. It and its sums stay, but do not count. */
#define MOST_USED (3 * HEAP_MIB << 20)
#endif

/* It leaves the address where the library's frames will be. */
static NOINLINE void use(char *buffer, size_t size)
{
	char *volatile copies[200];

	for (size_t i = 0; i < 200; i++)
		copies[i] = buffer;
	memset(copies[size % 200], 1, size / 16);
}

static NOINLINE bool run_job(size_t size)
{
	char *buffer = new_bytes(size);

	if (!buffer)
		return false;

	char *middle = buffer + size / 32;

	use(buffer, size);
	return *middle == 1 && heap_size() <= MOST_USED;
}

int main(void)
{
	long wrong = 0;

	start_within(HEAP_MIB);
	for (size_t mib = HEAP_MIB / 2 + 1; mib < HEAP_MIB - 2; mib++)
		wrong += !run_job(mib << 20);

	/* A variable that is in use is no such accident. */
	char *volatile kept = new_bytes((HEAP_MIB / 2 + 1) << 20);

	wrong += !kept || new_bytes((HEAP_MIB / 2 + 1) << 20);
	return report(wrong);
}
