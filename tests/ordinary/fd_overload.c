// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default
/*
 * A server that stays at its limit and closes its own files must not run a cycle for every few that
 * it opens. Once the load has gone, finalizers must close its files as before.
 */
#include "ordinary.h"

#include <fcntl.h>
#include <pagegc/references.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LIMIT = 1024, SWING = 40, ROUNDS = 100, IN_USE = 600, LIVE_MIB = 16 };

static int *volatile files[LIMIT];
static pgc_finalizer *volatile finalizers[LIMIT];
static void **volatile live;

static void close_file(void *object, void *unused)
{
	(void)unused;
	close(*(int *)object);
}

static bool open_file(int place)
{
	int number = open("/dev/null", O_RDONLY);

	if (number < 0)
		return false;
	files[place] = new_bytes(sizeof(int));
	*files[place] = number;
	finalizers[place] = pgc_finalizer_new(files[place], close_file, NULL);
	return true;
}

static void close_by_hand(int place)
{
	pgc_finalizer_cancel(finalizers[place]);
	close(*files[place]);
}

static unsigned long count_markings(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	return stats.concurrent_cycles + stats.full_collections;
}

int main(void)
{
	int count = 0;

	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }))
		skip("the limit on descriptors is under 1,024");
	start();
	for (long i = 0; i < LIVE_MIB << 14; i++) {
		void **link = new_pointers(7);

		*link = live;
		live = link;
	}

	unsigned long before = count_markings();

	for (int round = 0; round < ROUNDS; round++) {
		while (open_file(count))
			count++;
		for (int i = 0; i < SWING; i++)
			close_by_hand(--count);
	}

	unsigned long markings = count_markings() - before;
	long wrong = markings > ROUNDS;

	printf("%lu markings in %d rounds; ", markings, ROUNDS);
	while (count)
		close_by_hand(--count);
	for (int i = 0; i < 3 * LIMIT; i++)
		wrong += !open_file(i % IN_USE);
	return report(wrong);
}
