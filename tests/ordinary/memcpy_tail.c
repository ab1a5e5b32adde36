// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving
/* memcpy clones a struct with a string tail, and its last vectors begin inside a pointer. */
#include "each_instruction.h"

#include <string.h>

/* Enough for memcpy to loop, with those vectors in registers all the while. */
enum { COUNT = 80 };

struct entry {
	long *numbers[COUNT];
	char name[];
};

static const pgc_type *entry_type;
static struct entry *volatile entry, *volatile clone_of_entry;
static size_t size;

static void prepare(void)
{
	static const char name[] = "readme.txt";

	size = sizeof(struct entry) + sizeof(name);
	entry = pgc_new_flexible(entry_type, sizeof(name));
	clone_of_entry = pgc_new_flexible(entry_type, sizeof(name));
	memcpy(entry->name, name, sizeof(name));
	for (int i = 0; i < COUNT; i++)
		entry->numbers[i] = new_number(i);
}

static void copy(void)
{
	memcpy(clone_of_entry, entry, size);
}

static long count_wrong(void)
{
	long wrong = 0;

	for (int i = 0; i < COUNT; i++)
		wrong += clone_of_entry->numbers[i] != entry->numbers[i] || *entry->numbers[i] != i;
	return wrong;
}

int main(void)
{
	size_t pointers[COUNT];

	for (int i = 0; i < COUNT; i++)
		pointers[i] = i * sizeof(long *);
	start();
	entry_type = pgc_type_define_flexible("entry", sizeof(struct entry), pointers, COUNT,
					      pgc_type_define("char", 1, NULL, 0));
	return report(collect_at_each_instruction(prepare, copy, count_wrong));
}
