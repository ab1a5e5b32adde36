/* SPDX-License-Identifier: MIT */
/* These programs know only pagegc.h. Each keeps its objects reachable throughout. */
#pragma once
#include <pagegc.h>

#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static inline void start(void)
{
	if (pgc_init(NULL)) {
		puts(pgc_error());
		exit(2);
	}
}

static inline void make_garbage(long mib)
{
	for (long i = 0; i < mib << 14; i++) {
		void *volatile garbage = pgc_new_pointers(7);

		if (!garbage)
			abort();
	}
}

/* Returns the exit status. A run without a collection would have shown nothing. */
static inline int report(long wrong)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	printf("%ld wrong, after %lu pauses\n", wrong, (unsigned long)stats.pauses);
	return wrong || !stats.pauses;
}
