// SPDX-License-Identifier: MIT
// build: clang++ -O2
// on: default moving
/* std::sort takes an item out of the array, and clang keeps its pointer at an odd offset. */
#include "each_instruction.h"

#include <algorithm>

struct Item {
	int key;
	long *value;
};

enum { COUNT = 6 };

static const pgc_type *item_type;
static Item *volatile items;
/* Second references, by key, for every other item. They show if an object has moved. */
static long **volatile twins;

static void prepare()
{
	items = static_cast<Item *>(pgc_new_array(item_type, COUNT));
	twins = static_cast<long **>(new_pointers(COUNT));
	for (int i = 0; i < COUNT; i++) {
		items[i].key = (5 * i + 2) % COUNT;
		items[i].value = new_number(items[i].key);
		twins[items[i].key] = items[i].key % 2 ? nullptr : items[i].value;
	}
}

static void sort()
{
	std::sort(items, items + COUNT, [](const Item &a, const Item &b) { return a.key < b.key; });
}

static long count_wrong()
{
	long wrong = 0;

	for (int i = 0; i < COUNT; i++)
		wrong += items[i].key != i || *items[i].value != i ||
			 (twins[i] && items[i].value != twins[i]);
	return wrong;
}

int main()
{
	size_t pointers[] = { offsetof(Item, value) };

	start();
	item_type = pgc_type_define("Item", sizeof(Item), pointers, 1);
	return report(collect_at_each_instruction(prepare, sort, count_wrong));
}
