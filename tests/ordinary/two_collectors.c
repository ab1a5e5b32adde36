// SPDX-License-Identifier: MIT
// build: gcc -O2 -lgc
// build: gcc -O2 -lgc -DLIBGC_IS_FIRST
// on: default collector=g1
/* A program also uses the system's libgc, which stops the same threads with SIGPWR. */
#define GC_THREADS
#include <gc.h>

#include "beside.h"

#include <unistd.h>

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

/* Each collector then comes upon threads that the other has stopped, or is stopping. */
static bool collects_theirs(void)
{
	for (double end = seconds() + 1; seconds() < end; usleep(300))
		GC_gcollect();
	return true;
}

static bool allocates_ours(void)
{
	for (double end = seconds() + 1; seconds() < end;)
		make_garbage(1);
	return true;
}

int main(void)
{
	static const struct side_case cases[] = { NAMED(keeps_both_lists), NAMED(keeps_both_lists),
						  NAMED(collects_theirs), NAMED(allocates_ours) };

#ifdef LIBGC_IS_FIRST
	GC_INIT();
#endif
	start();
	GC_INIT();
	return run_beside_collections(cases, COUNT(cases));
}
