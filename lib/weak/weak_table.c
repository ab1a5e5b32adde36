// SPDX-License-Identifier: MIT
#include "weak/weak_table.h"
#include "os/os.h"

enum {
	FIRST_CAPACITY = 512,
	SPARSE = 8, /* it shrinks while less than one record in so many is in use */
};

/* Neighbours in a page are registered together, so their buckets share cache lines. */
static uint32_t *bucket_of(const struct weak_table *table, uintptr_t key)
{
	size_t page_hash = hash_word(key >> OS_PAGE_SHIFT, 32);

	return &table->buckets[(page_hash + key / sizeof(void *)) & (table->capacity - 1)];
}

struct record *weak_table_find(const struct weak_table *table, uintptr_t key)
{
	if (!table->count)
		return NULL;
	for (uint32_t at = *bucket_of(table, key); at; at = table->records[at].next)
		if (table->records[at].key == key)
			return &table->records[at];
	return NULL;
}

static void attach(struct weak_table *table, struct record *record, uintptr_t key)
{
	uint32_t *bucket = bucket_of(table, key);

	record->key = key;
	record->next = *bucket;
	*bucket = record - table->records;
	table->count++;
}

/* The flag outlives the record, so no number is listed twice. */
static void touch(struct weak_table *table, struct record *record)
{
	if (record->is_recent)
		return;
	table->recent[table->recent_count++] = record - table->records;
	record->is_recent = true;
}

static bool remap(struct weak_table *table, size_t capacity)
{
	size_t each = sizeof(struct record) + 2 * sizeof(uint32_t);
	void *records = capacity <= UINT32_MAX ?
				os_remap(table->records, table->capacity * each, capacity * each) :
				NULL;

	if (records) {
		table->records = records;
		table->capacity = capacity;
	}
	return records;
}

/* Zeroes all that follows the highest record, and derives the buckets and the recent list anew. */
static void rehash(struct weak_table *table)
{
	struct record *end = &table->records[table->highest + 1];

	table->buckets = (uint32_t *)&table->records[table->capacity];
	table->recent = table->buckets + table->capacity;
	table->count = table->recent_count = 0;
	os_discard(end, (uintptr_t)&table->recent[table->capacity] - (uintptr_t)end);
	for (struct record *record = &table->records[1]; record < end; record++) {
		if (record->key)
			attach(table, record, record->key);
		if (record->is_recent)
			table->recent[table->recent_count++] = record - table->records;
	}
}

void weak_table_shrink(struct weak_table *table)
{
	size_t capacity = table->capacity, count = 0;

	while (capacity > FIRST_CAPACITY && table->count < capacity / SPARSE)
		capacity /= 2;
	if (capacity == table->capacity)
		return;
	for_each_record(record, table, false)
		table->records[++count] = *record;
	table->highest = count;
	table->first_free = 0;
	remap(table, capacity);
	rehash(table);
}

static struct record *take_free(struct weak_table *table)
{
	uint32_t at = table->first_free;

	if (at) {
		table->first_free = table->records[at].next;
		return &table->records[at];
	}
	if (table->highest + 1 >= table->capacity) {
		if (!remap(table, max_size(2 * (size_t)table->capacity, FIRST_CAPACITY)))
			return NULL;
		rehash(table);
	}
	return &table->records[++table->highest];
}

struct record *weak_table_put(struct weak_table *table, uintptr_t key)
{
	struct record *record = weak_table_find(table, key);

	if (!record && (record = take_free(table)))
		attach(table, record, key);
	if (record)
		touch(table, record);
	return record;
}

void weak_table_detach(struct weak_table *table, struct record *record)
{
	uint32_t *place = bucket_of(table, record->key);

	while (&table->records[*place] != record)
		place = &table->records[*place].next;
	*place = record->next;
	record->key = record->next = 0;
	table->count--;
}

void weak_table_release(struct weak_table *table, struct record *record)
{
	record->next = table->first_free;
	table->first_free = record - table->records;
}

void weak_table_age(struct weak_table *table, bool only_recent,
		    bool (*is_young)(const struct record *record))
{
	/* It walks the old list, which the new one overwrites from behind. */
	const struct weak_table before = *table;

	while (table->recent_count)
		table->records[table->recent[--table->recent_count]].is_recent = false;
	if (!is_young)
		return;
	for_each_record(record, &before, only_recent)
		if (is_young(record))
			touch(table, record);
}

void weak_table_clear(struct weak_table *table)
{
	for_each_record(record, table, true)
		weak_table_remove(table, record);
	weak_table_age(table, true, NULL);
}
