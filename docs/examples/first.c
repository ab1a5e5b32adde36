// SPDX-License-Identifier: MIT
/* The program of docs/guide/first-program.md. It makes two million entries, and frees none. */
#include <pagegc.h>

#include <err.h>
#include <stdio.h>

enum { KEPT = 1000, NAME_SIZE = 24 };

struct entry {
	struct entry *next;
	char *name;
	long number;
};

static struct entry *add_entry(struct entry *list, long number)
{
	struct entry *entry = pgc_new(PGC_TYPE(struct entry, next, name));

	if (!entry || !(entry->name = pgc_new_bytes(NAME_SIZE)))
		errx(1, "%s", pgc_error());
	snprintf(entry->name, NAME_SIZE, "entry %ld", number);
	entry->number = number;
	entry->next = list;
	return entry;
}

int main(void)
{
	struct entry *list = NULL;

	if (pgc_init("heap-max=64m") != 0)
		errx(1, "%s", pgc_error());
	for (long number = 0; number < 2000000; number++) {
		if (number % KEPT == 0)
			list = NULL; /* all of its entries are garbage now */
		list = add_entry(list, number);
	}
	printf("%s follows %s\n", list->name, list->next->name);
}
