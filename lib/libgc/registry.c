// SPDX-License-Identifier: MIT
#include "libgc/registry.h"
#include "libgc/internal.h"
#include "os/os.h"
#include "space/cells/revival.h"

#include <string.h>

enum {
	FIRST_CAPACITY = 512,
	SPARSE = 8, /* it shrinks while less than one record in so many is in use */
};

/* Neighbours in a page are registered together, so their buckets share cache lines. */
static uint32_t *bucket_of(const struct registry *registry, uintptr_t key)
{
	size_t page_hash = (key >> OS_PAGE_SHIFT) * UINT64_C(0x9e3779b97f4a7c15) >> 32;

	return &registry->buckets[(page_hash + key / sizeof(void *)) & (registry->capacity - 1)];
}

struct record *registry_find(const struct registry *registry, uintptr_t key)
{
	if (!registry->count)
		return NULL;
	for (uint32_t at = *bucket_of(registry, key); at; at = registry->records[at].next)
		if (registry->records[at].key == key)
			return &registry->records[at];
	return NULL;
}

static void attach(struct registry *registry, struct record *record, uintptr_t key)
{
	uint32_t *bucket = bucket_of(registry, key);

	record->key = key;
	record->next = *bucket;
	*bucket = record - registry->records;
	registry->count++;
}

/* `numbers` is zero but for the list of recent records, which is its second half. */
static void rehash(struct registry *registry, uint32_t *numbers, size_t capacity)
{
	os_unmap(registry->buckets, 2 * sizeof(*numbers) * registry->capacity);
	registry->buckets = numbers;
	registry->recent = numbers + capacity;
	registry->capacity = capacity;
	registry->count = 0;
	for_each_record(record, registry, false)
		attach(registry, record, record->key);
}

static bool grow(struct registry *registry)
{
	size_t old = registry->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
	uint32_t *numbers = capacity <= UINT32_MAX ? os_map(2 * capacity * sizeof(*numbers)) : NULL;
	struct record *records = numbers ? os_remap(registry->records, old * sizeof(*records),
						    capacity * sizeof(*records)) :
					   NULL;

	if (!records) {
		os_unmap(numbers, 2 * capacity * sizeof(*numbers));
		return false;
	}
	if (old)
		memcpy(numbers + capacity, registry->recent,
		       registry->recent_count * sizeof(*numbers));
	registry->records = records;
	rehash(registry, numbers, capacity);
	return true;
}

void registry_shrink(struct registry *registry)
{
	size_t capacity = registry->capacity;

	while (capacity > FIRST_CAPACITY && registry->count < capacity / SPARSE)
		capacity /= 2;
	if (capacity == registry->capacity)
		return;

	uint32_t *numbers = os_map(2 * capacity * sizeof(*numbers)), count = 0;
	struct record *records = numbers ? os_map(capacity * sizeof(*records)) : NULL;

	if (!records) {
		os_unmap(numbers, 2 * capacity * sizeof(*numbers));
		return;
	}
	registry->recent_count = 0;
	for_each_record(record, registry, false) {
		records[++count] = *record;
		if (record->is_recent)
			numbers[capacity + registry->recent_count++] = count;
	}
	os_unmap(registry->records, registry->capacity * sizeof(*records));
	registry->records = records;
	registry->highest = count;
	registry->first_free = 0;
	rehash(registry, numbers, capacity);
}

/* The flag outlives the record, so no number is listed twice. */
void registry_touch(struct registry *registry, struct record *record)
{
	if (record->is_recent)
		return;
	registry->recent[registry->recent_count++] = record - registry->records;
	record->is_recent = true;
	weak_work.new_records++;
}

struct record *registry_add(struct registry *registry, uintptr_t key)
{
	uint32_t at = registry->first_free;

	if (at)
		registry->first_free = registry->records[at].next;
	else if (registry->highest + 1 < registry->capacity || grow(registry))
		at = ++registry->highest;
	else
		return NULL;
	attach(registry, &registry->records[at], key);
	registry_touch(registry, &registry->records[at]);
	return &registry->records[at];
}

void registry_detach(struct registry *registry, struct record *record)
{
	uint32_t *place = bucket_of(registry, record->key);

	while (&registry->records[*place] != record)
		place = &registry->records[*place].next;
	*place = record->next;
	record->key = record->next = 0;
	registry->count--;
}

void registry_rekey(struct registry *registry, struct record *record, uintptr_t key)
{
	registry_detach(registry, record);
	attach(registry, record, key);
	registry_touch(registry, record);
}

void registry_release(struct registry *registry, struct record *record)
{
	record->next = registry->first_free;
	registry->first_free = record - registry->records;
}

void registry_forget_recent(struct registry *registry)
{
	while (registry->recent_count)
		registry->records[registry->recent[--registry->recent_count]].is_recent = false;
}

void registry_age(struct registry *registry, bool only_young, bool has_revived)
{
	/* It walks the old list, which the new one overwrites from behind. */
	const struct registry before = *registry;

	registry_forget_recent(registry);
	if (!has_revived)
		return;
	for_each_record(record, &before, only_young)
		if (cell_is_revived(record->key) || cell_is_revived(record->value) ||
		    cell_is_revived(record->data))
			registry_touch(registry, record);
}
