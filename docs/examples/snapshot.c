// SPDX-License-Identifier: MIT
/*
 * The card interface without the collector: keeps a snapshot of a 64 MiB table up to date by
 * copying only the cards that were written. Usage: snapshot [BARRIER]
 */
#include <pagegc.h>
#include <pagegc/barrier.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 64 << 20, SLOTS = SIZE / sizeof(long), ROUNDS = 5, UPDATES = 200 };

static long snapshot[SLOTS];
static uint64_t cards[SIZE / 64 / 64]; /* a card has 64 bytes at least */

static size_t copy_written_cards(pgc_barrier *barrier, const long *table)
{
	size_t card_size = (size_t)1 << pgc_barrier_card_shift(barrier), copied = 0;

	memset(cards, 0, sizeof(cards));
	pgc_barrier_harvest(barrier, cards, 0);
	for (size_t card = 0; card < SIZE / card_size; card++) {
		size_t slot = card * card_size / sizeof(long);

		if (cards[card / 64] >> (card % 64) & 1) {
			memcpy(&snapshot[slot], &table[slot], card_size);
			copied += card_size;
		}
	}
	return copied;
}

int main(int argc, char **argv)
{
	long *table = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pgc_barrier *barrier = pgc_barrier_open(argc > 1 ? argv[1] : "auto", table, SIZE);

	if (!barrier || pgc_barrier_track(barrier, table, SIZE) != 0) {
		fprintf(stderr, "snapshot: %s\n", pgc_error());
		return 1;
	}
	printf("Using barrier %s\n", pgc_barrier_name(barrier));
	for (int round = 1; round <= ROUNDS; round++) {
		/* A plain assignment would do, on every barrier but software. */
		for (int i = 0; i < UPDATES; i++)
			PGC_STORE(table[random() % SLOTS], round);

		size_t copied = copy_written_cards(barrier, table);

		if (memcmp(snapshot, table, SIZE) != 0) {
			fputs("snapshot: a write was missed\n", stderr);
			return 1;
		}
		printf("Round %d: %d updates, %zu of %d KiB copied\n", round, UPDATES, copied >> 10,
		       SIZE >> 10);
	}
	pgc_barrier_close(barrier);
	return 0;
}
