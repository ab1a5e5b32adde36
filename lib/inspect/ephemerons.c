// SPDX-License-Identifier: MIT
#include "inspect/ephemerons.h"

#include "weak/references.h"

static bool open_buckets(struct ephemerons *table)
{
	table->bucket_bits = floor_log2(range_size(heap_range()) / sizeof(struct pgc_ref) | 2);
	table->buckets = os_map(sizeof(size_t) << table->bucket_bits);
	return table->buckets;
}

bool ephemerons_add(struct ephemerons *table, uintptr_t key, uintptr_t value)
{
	if (!value)
		return true;
	if (!table->buckets && !open_buckets(table))
		return false;

	size_t *bucket = &table->buckets[hash_word(key, table->bucket_bits)];

	if (!array_append(table->waiters, (struct waiting_value){ key, value, *bucket }))
		return false;
	*bucket = table->waiters.count;
	return true;
}

uintptr_t ephemerons_take(struct ephemerons *table, uintptr_t key)
{
	if (!table->buckets)
		return 0;
	for (size_t *link = &table->buckets[hash_word(key, table->bucket_bits)]; *link;) {
		struct waiting_value *waiter = &table->waiters.items[*link - 1];

		if (waiter->key == key) {
			*link = waiter->next;
			return waiter->value;
		}
		link = &waiter->next;
	}
	return 0;
}

void ephemerons_free(struct ephemerons *table)
{
	os_unmap(table->buckets, sizeof(size_t) << table->bucket_bits);
	table->buckets = NULL;
	array_free(table->waiters);
}
