// SPDX-License-Identifier: MIT
// build: gcc -O2 -lgc -DLIBGC_IS_FIRST=0
// build: gcc -O2 -lgc -DLIBGC_IS_FIRST=1
// on: default
/* A program also uses the system's libgc, which stops the same threads with SIGPWR. */
#define GC_THREADS
#include <gc.h>

#include "beside.h"

enum { LENGTH = 1000, ROUNDS = 600 };

static bool keeps_both_lists(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		void **ours = NULL, **theirs = NULL;
		long count = 0;

		for (int i = 0; i < LENGTH; i++) {
			void **our_link = new_pointers(8), **their_link = GC_MALLOC(64);

			*our_link = ours;
			*their_link = theirs;
			ours = our_link;
			theirs = their_link;
		}
		for (; ours && theirs; ours = *ours, theirs = *theirs)
			count++;
		if (ours || theirs || count != LENGTH)
			return false;
	}
	return GC_get_gc_no() > 1;
}

int main(void)
{
	static const struct side_case cases[] = { NAMED(keeps_both_lists),
						  NAMED(keeps_both_lists) };

	if (LIBGC_IS_FIRST)
		GC_INIT();
	start();
	GC_INIT();
	return run_beside_collections(cases, COUNT(cases));
}
