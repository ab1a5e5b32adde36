/* SPDX-License-Identifier: MIT */
/*
 * A table of records by address, in memory that is no root. A young collection visits only the
 * recent ones: all that another record names was alive, and so is old. The heap lock guards it, and
 * only adding and shrinking map memory, so a pause may call the rest.
 */
#pragma once
#include "base/base.h"

struct record {
	uintptr_t key; /* 0 unless it is in the table */
	uintptr_t object, data;
	void (*function)(void *object, void *data);
	uint32_t next; /* in its bucket or among the free ones; the owner's while it is detached */
	uint8_t mode;
	bool is_recent, was_put_off;
};

/* One that is all zero is empty. Records are numbered from 1 to `highest`. */
struct weak_table {
	struct record *records; /* the next two lie in the same mapping */
	uint32_t *buckets, *recent;
	uint32_t capacity, highest, first_free, count, recent_count;
};

struct record *weak_table_find(const struct weak_table *table, uintptr_t key);
/* Finds or adds a record, and makes it recent. Others may move. NULL if it cannot grow. */
struct record *weak_table_put(struct weak_table *table, uintptr_t key);

/* Removing has two steps. In between, the record keeps its number and its values. */
void weak_table_detach(struct weak_table *table, struct record *record);
void weak_table_release(struct weak_table *table, struct record *record);

static inline void weak_table_remove(struct weak_table *table, struct record *record)
{
	weak_table_detach(table, record);
	weak_table_release(table, record);
}

/* Afterwards those records are recent that a walk finds and `is_young` accepts. It may be NULL. */
void weak_table_age(struct weak_table *table, bool only_recent,
		    bool (*is_young)(const struct record *record));
/* For a table that is never aged. */
void weak_table_clear(struct weak_table *table);
/* Gives memory back if most is unused, which renumbers the records. None may be detached. */
void weak_table_shrink(struct weak_table *table);

/* The next record of a walk, which may remove any; or NULL. *position starts as 0. */
static inline struct record *weak_table_next(const struct weak_table *table, bool only_recent,
					     uint32_t *position)
{
	while (*position < (only_recent ? table->recent_count : table->highest)) {
		uint32_t at = (*position)++;
		struct record *record = &table->records[only_recent ? table->recent[at] : at + 1];

		if (record->key)
			return record;
	}
	return NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_record(name, table, only_recent)                 \
	for (uint32_t position_ = 0, once_ = 1; once_; once_ = 0) \
		for (struct record * name;                        \
		     (name = weak_table_next(table, only_recent, &position_));)
/* NOLINTEND(bugprone-macro-parentheses) */
