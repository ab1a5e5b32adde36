// SPDX-License-Identifier: MIT
/* Types from the names of their fields, as C and as C++. Each object has one slot that keeps it. */
// build: gcc -O2 -Wpedantic -Wshadow
// build: clang -O0 -Wpedantic -Wshadow -DPGC_NARROW
// build: g++ -O2 -std=c++11 -Wshadow -DPGC_NARROW
// build: clang++ -O2 -Wno-deprecated -Wshadow
// on: default collector=serial
#include "slots.h"

#include <errno.h>
#include <pagegc/runtime.h>
#include <string.h>

typedef PGC_REF(long) number_ref;

struct entry {
	int hash;
	number_ref key;
};

struct record {
	char tag;
	number_ref first;
	struct entry inner, entries[2];
	long count;
	number_ref row[70], grid[2][3];
};

struct plain {
	long count;
	long *only;
};

struct vector {
	number_ref name;
	int length;
	number_ref items[];
};

struct text {
	number_ref name;
	char letters[];
};

enum { TAIL = 100, THREADS = 4 };

static struct record *record;
static struct plain *plain;
static struct vector *vector;
static struct text *text;
static pthread_barrier_t all_ready;

static const pgc_type *record_type(void)
{
	return PGC_TYPE(struct record, grid, first, inner.key, entries[0].key, entries[1].key, row);
}

static long *new_number(long value)
{
	long *number = (long *)pgc_new(PGC_TYPE(long));

	*number = value;
	return number;
}

static void fill(number_ref *slot, long value)
{
	PGC_STORE(*slot, new_number(value));
}

static void check(number_ref *slot, long value)
{
	EXPECT(*PGC_LOAD(*slot) == value);
}

static NOINLINE void each_slot(void (*visit)(number_ref *slot, long value))
{
	long value = 1;

	visit(&record->first, value++);
	visit(&record->inner.key, value++);
	visit(&vector->name, value++);
	visit(&text->name, value++);
	for (int i = 0; i < 2; i++)
		visit(&record->entries[i].key, value++);
	for (int i = 0; i < 70; i++)
		visit(&record->row[i], value++);
	for (int i = 0; i < 6; i++)
		visit(&record->grid[i / 3][i % 3], value++);
	for (int i = 0; i < TAIL; i++)
		visit(&vector->items[i], value++);
}

static NOINLINE void build(void)
{
	record = (struct record *)pgc_new(record_type());
	plain = (struct plain *)pgc_new(PGC_TYPE(struct plain, only));
	vector = (struct vector *)pgc_new_flexible(PGC_FLEXIBLE_TYPE(struct vector, items, name),
						   TAIL);
	text = (struct text *)pgc_new_flexible(PGC_FLEXIBLE_TYPE(struct text, letters, name), TAIL);

	/* In a slot, these would fail the heap's check. */
	record->count = plain->count = (long)record + 8;
	memcpy(text->letters + 8 - SLOT_BYTES, &record->count, sizeof(long));
	plain->only = new_number(-1);
	each_slot(fill);
}

static void *ask_for_type(void *unused)
{
	(void)unused;
	pthread_barrier_wait(&all_ready);
	return (void *)record_type();
}

static void race_to_declare(void)
{
	pthread_t threads[THREADS];
	void *type;

	pthread_barrier_init(&all_ready, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		EXPECT(!pthread_create(&threads[i], NULL, ask_for_type, NULL));
	for (int i = 0; i < THREADS; i++)
		EXPECT(!pthread_join(threads[i], &type) && type && type == record_type());
}

/* A thread that is overtaken while it defines the type, which a race seldom brings about. */
static void lose_a_race(void)
{
	const struct pgc_field none = { 0, 0 };
	const struct pgc_declaration late = { "late", 8, SLOT_BYTES, 0, &none };
	const pgc_type *cache = record_type();

	EXPECT(pgc_type_declare(&cache, &late) == record_type() && cache == record_type());
}

int main(void)
{
	EXPECT(!record_type() && errno == EINVAL && strstr(pgc_error(), "pgc_init"));
	start_checked();
	EXPECT(!PGC_TYPE(struct record, row, row[3]) && strstr(pgc_error(), "listed twice"));
	race_to_declare();
	lose_a_race();
	build();
	age();
	pgc_collect();
	for (int i = 0; i < 100000; i++)
		new_number(0);
	each_slot(check);
	EXPECT(*plain->only == -1 && pgc_type_of(record) == record_type());
	EXPECT(!strcmp(pgc_type_name(record_type()), "record"));
	EXPECT(!strcmp(pgc_type_name(pgc_type_of(plain->only)), "long"));
	return report(wrong);
}
