// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving
/* gcc assigns a large struct in a cold function with rep movsl, half a pointer at a time. */
#include "each_instruction.h"

enum { COUNT = 40 };

struct row {
	long *numbers[COUNT];
};

static struct row *volatile from, *volatile to;

static void prepare(void)
{
	from = new_pointers(COUNT);
	to = new_pointers(COUNT);
	for (int i = 0; i < COUNT; i++)
		from->numbers[i] = new_number(i);
}

__attribute__((cold)) static void assign(void)
{
	*to = *from;
}

static long count_wrong(void)
{
	long wrong = 0;

	for (int i = 0; i < COUNT; i++)
		wrong += to->numbers[i] != from->numbers[i] || *to->numbers[i] != i;
	return wrong;
}

int main(void)
{
	start();
	return report(collect_at_each_instruction(prepare, assign, count_wrong));
}
