// SPDX-License-Identifier: MIT
/*
 * For docs/guide/tuning.md and pauses.md: keeps a million items, and replaces them at random.
 * With any argument it also collects by hand halfway through, as cautious programs do.
 */
#include <pagegc.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 1000000, UPDATES = 3000000, TEXT_SIZE = 40 };

struct item {
	char *text;
	long version;
};

static struct item *new_item(long version)
{
	struct item *item = pgc_new(PGC_TYPE(struct item, text));

	if (!item || !(item->text = pgc_new_bytes(TEXT_SIZE)))
		errx(1, "%s", pgc_error());
	item->version = version;
	return item;
}

int main(int argc, char **argv)
{
	struct pgc_stats stats;
	struct item **items;

	(void)argv;
	if (pgc_init(NULL) != 0 || !(items = pgc_new_pointers(ITEMS)))
		errx(1, "%s", pgc_error());
	for (long i = 0; i < ITEMS; i++)
		items[i] = new_item(0);
	for (long i = 1; i <= UPDATES; i++) {
		items[random() % ITEMS] = new_item(i);
		if (argc > 1 && i == UPDATES / 2)
			pgc_collect();
	}
	if (pgc_get_stats(&stats) != 0)
		errx(1, "%s", pgc_error());
	printf("%" PRIu64 " pauses, the longest %.1f ms, and %" PRIu64
	       " cycles, in a heap of %" PRIu64 " MiB\n",
	       stats.pauses, (double)stats.pause_max_ns / 1e6, stats.concurrent_cycles,
	       stats.heap_capacity >> 20);
}
