// SPDX-License-Identifier: MIT
/*
 * cache [ENTRIES] [REQUESTS] [PER_SECOND]: a key-value server. A request reads four
 * entries into a short-lived reply and replaces one, so old-to-young stores land on
 * random pages: the hard case for page-sized cards.
 * With PER_SECOND, requests arrive on a schedule and latency counts from the planned
 * arrival, so pauses, barrier traps and allocation stalls all show.
 */
#include "workload.h"

struct entry {
	PGC_REF(struct entry) next;
	PGC_REF(uint8_t) value;
	int64_t key, length;
};

struct part {
	PGC_REF(struct part) next;
	PGC_REF(struct entry) entry;
	PGC_REF(uint8_t) text;
};

static const pgc_type *entry_type, *part_type;
static PGC_REF(struct entry) * buckets;
static uint64_t bucket_count, seed = 1;

static struct entry *find(int64_t key)
{
	struct entry *entry = PGC_LOAD(buckets[key % bucket_count]);

	while (entry && entry->key != key)
		entry = PGC_LOAD(entry->next);
	return entry;
}

static void put(int64_t key)
{
	int64_t length = 32 + next_random(&seed) % 256;
	uint8_t *value = must(pgc_new_bytes(length));

	value[0] = key;
	value[length - 1] = length;

	struct entry *entry = find(key);

	if (!entry) {
		entry = must(pgc_new(entry_type));
		entry->key = key;
		PGC_STORE(entry->next, PGC_LOAD(buckets[key % bucket_count]));
		PGC_STORE(buckets[key % bucket_count], entry);
	}
	entry->length = length;
	release(PGC_LOAD(entry->value));
	PGC_STORE(entry->value, value);
}

static uint64_t serve(long entries)
{
	struct part *reply = NULL;
	uint64_t total = 0;

	for (int i = 0; i < 4; i++) {
		struct part *part = must(pgc_new(part_type));

		PGC_STORE(part->entry, find(next_random(&seed) % entries));
		PGC_STORE(part->text, must(pgc_new_bytes(PGC_LOAD(part->entry)->length + 256)));
		PGC_LOAD(part->text)[0] = PGC_LOAD(PGC_LOAD(part->entry)->value)[0];
		PGC_STORE(part->next, reply);
		reply = part;
	}
	while (reply) {
		struct part *part = reply;
		struct entry *entry = PGC_LOAD(part->entry);

		total += PGC_LOAD(part->text)[0] + PGC_LOAD(entry->value)[entry->length - 1];
		reply = PGC_LOAD(part->next);
		release(PGC_LOAD(part->text));
		release(part);
	}
	put(next_random(&seed) % entries);
	return total;
}

static int ascending(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static void serve_on_schedule(long entries, long requests, long per_second)
{
	uint64_t *latency = must(malloc(requests * sizeof(*latency))), checksum = 0;

	for (long i = 0; i < requests; i++)
		latency[i] = UINT64_MAX;

	uint64_t started = now_ns();

	for (long i = 0; i < requests; i++) {
		uint64_t arrival = started + i * UINT64_C(1000000000) / per_second;

		while (now_ns() < arrival)
			;
		checksum += serve(entries);
		latency[i] = now_ns() - arrival;
	}
	qsort(latency, requests, sizeof(*latency), ascending);

	long p99 = requests / 100 * 99, p999 = requests / 1000 * 999;

	printf("checksum=%" PRIu64 " p99_ms=%.3f p999_ms=%.3f max_ms=%.3f\n", checksum,
	       latency[p99] / 1e6, latency[p999] / 1e6, latency[requests - 1] / 1e6);
	free(latency);
}

int main(int argc, char **argv)
{
	static const size_t in_entry[] = { offsetof(struct entry, next),
					   offsetof(struct entry, value) };
	static const size_t in_part[] = { offsetof(struct part, next), offsetof(struct part, entry),
					  offsetof(struct part, text) };
	long entries = argument(argc, argv, 1, 500000, INT_MAX);
	long requests = argument(argc, argv, 2, 2500000, INT_MAX);
	long per_second = argument(argc, argv, 3, 0, INT_MAX);
	uint64_t checksum = 0;

	start_heap();
	entry_type = pgc_type_define("entry", sizeof(struct entry), in_entry, 2);
	part_type = pgc_type_define("part", sizeof(struct part), in_part, 3);

	uint64_t started = now_ns();

	bucket_count = entries / 2 + 1;
	buckets = must(pgc_new_pointers(bucket_count));
	for (long key = 0; key < entries; key++)
		put(key);
	for (long i = 0; i < (per_second ? entries : requests); i++)
		checksum += serve(entries);
	if (per_second) /* the unscheduled requests were its warm-up */
		serve_on_schedule(entries, requests, per_second);
	else
		report(checksum, started);
}
