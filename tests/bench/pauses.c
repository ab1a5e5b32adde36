// SPDX-License-Identifier: MIT
/*
 * pauses MIB THREADS DEPTH [SECONDS]: builds a table with that much live data, and serves requests
 * from it for so long, or else until relocation has run for two seconds, which takes a
 * marking-trigger. The other threads wait, DEPTH frames deep, with a pointer in each frame. The
 * pauses are in the log.
 */
#include "workloads/workload.h"

#include <pthread.h>
#include <unistd.h>

/* With its bucket and its value, an entry takes this much on average. */
enum { ENTRY_BYTES = 8 + 32 + 176, REQUEST_NS = 10000 };

struct entry {
	uint8_t *value;
	int64_t length;
};

static const pgc_type *entry_type;
static struct entry **table;
static uint64_t seed = 1;
static long depth;

static void put(long key)
{
	int64_t length = 32 + next_random(&seed) % 256;

	if (!table[key])
		table[key] = must(pgc_new(entry_type));
	table[key]->value = must(pgc_new_bytes(length));
	table[key]->value[length - 1] = length;
	table[key]->length = length;
}

static void serve(long entries)
{
	for (int i = 0; i < 4; i++) {
		const struct entry *entry = table[next_random(&seed) % entries];

		if (entry->value[entry->length - 1] != (uint8_t)entry->length)
			abort();
		must(pgc_new_bytes(entry->length + 256));
	}
	put(next_random(&seed) % entries);
}

static __attribute__((noinline)) void wait_below(long frames)
{
	void *held = must(pgc_new(entry_type));

	if (frames > 1)
		wait_below(frames - 1);
	else
		while (pause() < 0)
			;
	PGC_KEEP_ALIVE(held);
}

static void *wait_deep(void *unused)
{
	wait_below(depth);
	return unused;
}

static uint64_t relocated(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	return stats.relocated_concurrently + stats.relocated_in_pauses;
}

static void serve_for(long entries, uint64_t seconds)
{
	uint64_t before = relocated(), end = seconds ? now_ns() + seconds * 1000000000 : UINT64_MAX;

	for (uint64_t due = now_ns(); due < end; due += REQUEST_NS) {
		while (now_ns() < due)
			;
		serve(entries);
		if (end == UINT64_MAX && relocated() > before)
			end = due + 2000000000;
	}
}

int main(int argc, char **argv)
{
	static const size_t pointers[] = { offsetof(struct entry, value) };
	long entries = (argument(argc, argv, 1, 512, 1 << 20) << 20) / ENTRY_BYTES;
	pthread_t thread;

	if (entries < 1)
		return 2;
	depth = argument(argc, argv, 3, 1, 100000);
	start_heap();
	entry_type = pgc_type_define("entry", sizeof(struct entry), pointers, 1);
	for (long i = argument(argc, argv, 2, 1, 1024); i > 1; i--)
		if (pthread_create(&thread, NULL, wait_deep, NULL) != 0)
			return 2;
	table = must(pgc_new_pointers(entries));
	for (long key = 0; key < entries; key++)
		put(key);
	/* Leaves the first quarter's regions an eighth full. */
	for (long key = 0; key < entries / 4; key++)
		if (key % 8)
			put(key);
	serve_for(entries, argc > 4 ? argument(argc, argv, 4, 1, 3600) : 0);
	return 0;
}
