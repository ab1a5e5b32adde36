// SPDX-License-Identifier: MIT
#include "support/population.h"
#include "heap/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void check_between(const char *file, int line, const char *what, size_t value, size_t low,
		   size_t high)
{
	char text[256];

	if (value >= low && value <= high)
		return;
	snprintf(text, sizeof(text), "%s is %zu, %s %zu", what, value,
		 value < low ? "under" : "over", value < low ? low : high);
	check_failed(file, line, text);
}

const pgc_type *item_type(void)
{
	static const size_t next = offsetof(struct item, next);
	static const pgc_type *type;

	if (!type)
		type = pgc_type_define("item", sizeof(struct item), &next, 1);
	return type;
}

struct item *new_item(struct item *next)
{
	struct item *item = pgc_new(item_type());

	if (item)
		*item = (struct item){ next, next ? next->rank + 1 : 1 };
	return item;
}

struct item *new_list(size_t length)
{
	struct item *list = NULL;

	while (length--)
		CHECK((list = new_item(list)));
	return list;
}

void check_list(const struct item *list, size_t length)
{
	for (; length; list = list->next, length--)
		CHECK(list && list->rank == length);
	CHECK(!list);
}

bool is_zero(const void *memory, size_t size)
{
	const char *bytes = memory;

	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

static uint64_t stamp_word(size_t seed, size_t offset)
{
	return (seed * 1000003 + offset) * UINT64_C(0x9e3779b97f4a7c15) | 0x0101010101010101;
}

void *stamp(void *memory, size_t size, size_t seed)
{
	uint64_t *words = memory, last = stamp_word(seed, size);

	CHECK(memory);
	for (size_t i = 0; i < size / 8; i++)
		words[i] = stamp_word(seed, i);
	memcpy(words + size / 8, &last, size % 8);
	return memory;
}

bool has_stamp(const void *memory, size_t size, size_t seed)
{
	const uint64_t *words = memory, last = stamp_word(seed, size);

	for (size_t i = 0; i < size / 8; i++)
		if (words[i] != stamp_word(seed, i))
			return false;
	return !memcmp(words + size / 8, &last, size % 8);
}

struct crowd new_crowd(size_t count, size_t size)
{
	struct crowd crowd = { pgc_new_fixed_pointers(count), calloc(count, sizeof(uintptr_t)),
			       count, size };

	CHECK(crowd.members && crowd.addresses);
	for (size_t i = 0; i < count; i++)
		crowd.members[i] = stamp(pgc_new_bytes(size), size, i);
	crowd_moved(&crowd);
	return crowd;
}

size_t crowd_moved(const struct crowd *crowd)
{
	size_t moved = 0;

	for (size_t i = 0; i < crowd->count; i++) {
		uintptr_t address = (uintptr_t)crowd->members[i];

		if (!address)
			continue;
		CHECK(address % 16 == 0 && has_stamp(crowd->members[i], crowd->size, i));
		moved += address != crowd->addresses[i];
		crowd->addresses[i] = address;
	}
	return moved;
}

void make_garbage(size_t bytes)
{
	enum { CELL = 1024, SIZE = CELL - 16 };

	for (size_t i = 0; i < bytes / CELL; i++) {
		void *garbage = pgc_new_bytes(SIZE);

		CHECK(garbage && is_zero(garbage, SIZE));
		memset(garbage, 0x5a, SIZE);
		PGC_KEEP_ALIVE(garbage);
	}
}

void collect_young(void)
{
	scrub_stack();
	pgc_collect_young();
}

void collect_all(void)
{
	scrub_stack();
	pgc_collect();
}

struct pgc_stats heap_stats(void)
{
	struct pgc_stats stats;

	CHECK(pgc_get_stats(&stats) == 0);
	return stats;
}

size_t survivor_bytes(void)
{
	struct pgc_stats stats = heap_stats();

	return stats.survivor[0].used + stats.survivor[1].used;
}

bool objects_may_move(void)
{
	return object_model == &header_model;
}

size_t item_cell(void)
{
	return objects_may_move() ? 32 : sizeof(struct item);
}

size_t process_bytes(const char *field)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];

	do
		CHECK(status && fgets(line, sizeof(line), status));
	while (strncmp(line, field, strlen(field)) != 0);
	fclose(status);
	return strtoull(line + strlen(field) + 1, NULL, 10) * KIB;
}

size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t count = 0;

	CHECK(maps);
	for (int letter; (letter = getc_unlocked(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}
