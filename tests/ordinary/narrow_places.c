// SPDX-License-Identifier: MIT
// build: gcc -O2 -DPGC_NARROW -fno-pie -no-pie
// build: gcc -O2 -DPGC_NARROW -fsanitize=address
// build: gcc -O2 -DPGC_NARROW -DUNDER_VALGRIND
// on: default collector=g1 collector=z heap-max=32g
/* Each of these builds has other things at low addresses, where the heap must lie too. */
#include "ordinary.h"

#include <string.h>
#include <unistd.h>

enum { COUNT = 400, SIZE = 64 * 1024 };

static PGC_REF(long) kept[COUNT];

int main(int argc, char **argv)
{
	char *beside[COUNT];
	long wrong = 0;

	(void)argc, (void)argv;
#ifdef UNDER_VALGRIND
	if (argc < 2 || strcmp(argv[1], "inside") != 0) {
		execlp("valgrind", "valgrind", "-q", "--tool=none", argv[0], "inside", NULL);
		skip("this needs valgrind");
	}
#endif
	start();
	for (long i = 0; i < COUNT; i++) {
		*PGC_STORE(kept[i], new_bytes(SIZE)) = i;
		/* The program's break moves meanwhile. */
		beside[i] = memset(malloc(SIZE), 1, SIZE);
	}
	collect();
	make_garbage(32);
	for (long i = 0; i < COUNT; i++) {
		wrong += *PGC_LOAD(kept[i]) != i || beside[i][SIZE - 1] != 1;
		free(beside[i]);
	}
	return report(wrong);
}
