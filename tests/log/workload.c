// SPDX-License-Identifier: MIT
/* Has a collector make every kind of pause that it has, and prints how many there were. */
#include <pagegc.h>
#include <pagegc/inspect.h>
#include <pagegc/stats.h>

#include <stdio.h>

enum { KEPT = 20000, ROUNDS = 12 };

static void **kept;

/* What stays is scattered, and so worth moving. */
static void replace_most(size_t round)
{
	for (size_t i = 0; i < KEPT; i++)
		if ((i + round) % 5)
			kept[i] = pgc_new_pointers(8);
}

int main(void)
{
	struct pgc_stats stats;

	if (pgc_init(NULL) || !(kept = pgc_new_pointers(KEPT)))
		return fprintf(stderr, "%s\n", pgc_error()), 1;
	for (size_t round = 0; round < ROUNDS; round++) {
		replace_most(round);
		if (round % 3 == 1)
			pgc_collect_young();
		if (round % 4 == 2)
			pgc_collect_concurrently();
		if (round == ROUNDS / 2 && pgc_heap_dump("/dev/null"))
			return fprintf(stderr, "%s\n", pgc_error()), 1;
	}
	/* It ends any cycle, whose next pause would race with the exit. */
	pgc_collect();
	return pgc_get_stats(&stats) || printf("%llu\n", (unsigned long long)stats.pauses) < 0;
}
