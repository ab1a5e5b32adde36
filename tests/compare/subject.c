// SPDX-License-Identifier: MIT
/*
 * subject [MODE]: before each of ROUNDS young collections, it stores to the same PAGES old pages.
 * MODE is "unmarked", to do so without PGC_STORE; "fork", for a child to do it all again; or
 * "wait", to end only when its input does.
 */
#include <pagegc.h>
#include <pagegc/store.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 10, PAGES = 20, PAGE_SLOTS = 512, SLOTS = 10 * PAGES * PAGE_SLOTS };

static void **volatile table;

static void store_and_collect(int is_marked)
{
	for (size_t round = 0; round < ROUNDS; round++) {
		for (size_t page = 1; page <= PAGES; page++) {
			void *fresh = pgc_new_bytes(16);

			if (is_marked)
				PGC_STORE(table[2 * page * PAGE_SLOTS + round], fresh);
			else
				table[2 * page * PAGE_SLOTS + round] = fresh;
		}
		pgc_collect_young();
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	/* So that the table starts as an old object. */
	if (pgc_init("large-object=64k") != 0) {
		fprintf(stderr, "%s\n", pgc_error());
		return EXIT_FAILURE;
	}
	table = pgc_new_pointers(SLOTS);
	pgc_collect();
	store_and_collect(strcmp(mode, "unmarked") != 0);
	if (!strcmp(mode, "fork") && !fork()) {
		store_and_collect(1);
		_exit(0);
	}
	wait(NULL);
	puts("done");
	fflush(stdout);
	while (!strcmp(mode, "wait") && getchar() != EOF)
		;
	return 0;
}
