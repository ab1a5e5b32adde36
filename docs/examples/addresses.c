// SPDX-License-Identifier: MIT
/*
 * Two mistakes with addresses, each beside the safe way. Here only a collector that moves objects
 * exposes them: run them with PAGEGC_OPTIONS=collector=g1,stress=100.
 * Usage: addresses sort | sort-wrong | hash | hash-wrong
 */
#include <pagegc.h>
#include <pagegc/runtime.h>

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAMES = 200, NAME_SIZE = 8, BUCKETS = 1009 };

static void *must(void *object)
{
	if (!object)
		errx(2, "%s", pgc_error());
	return object;
}

static char *new_name(size_t number)
{
	char *name = must(pgc_new_bytes(NAME_SIZE));

	snprintf(name, NAME_SIZE, "%03u", (unsigned int)(number % NAMES));
	return name;
}

/* It allocates, so it can collect. In a program with threads, any other thread can too. */
static bool is_before(const char *a, const char *b)
{
	char *key = must(pgc_new_bytes(NAME_SIZE));

	memcpy(key, a, NAME_SIZE);
	return memcmp(key, b, NAME_SIZE) < 0;
}

static void sort_through(char **scratch, char **names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = i;

		for (; at && is_before(names[i], scratch[at - 1]); at--)
			scratch[at] = scratch[at - 1];
		scratch[at] = names[i];
	}
	for (size_t i = 0; i < count; i++)
		names[i] = scratch[i];
}

static void sort_wrong(char **names, size_t count)
{
	char **scratch = calloc(count, sizeof(*names)); /* no collection looks here */

	if (!scratch)
		err(2, "cannot sort the names");
	sort_through(scratch, names, count);
	free(scratch);
}

static void sort_safely(char **names, size_t count)
{
	char **scratch = calloc(count, sizeof(*names));

	if (!scratch || pgc_roots_add(scratch, count * sizeof(*names)) != 0)
		err(2, "cannot sort the names");
	sort_through(scratch, names, count);
	pgc_roots_remove(scratch);
	free(scratch);
}

static size_t bucket_wrong(const void *object)
{
	return (uintptr_t)object / 16 % BUCKETS; /* changes when the object moves */
}

static size_t bucket_safely(const void *object)
{
	return pgc_identity_hash(object) % BUCKETS;
}

/* Both of these return how many names are not where they should be. */
static size_t try_sort(void (*sort)(char **names, size_t count))
{
	char **names = must(pgc_new_pointers(NAMES));
	size_t lost = 0;

	for (size_t i = 0; i < NAMES; i++)
		names[i] = new_name(i * 77);
	sort(names, NAMES);
	for (size_t i = 0; i < NAMES; i++)
		lost += memcmp(new_name(i), names[i], NAME_SIZE) != 0;
	return lost;
}

static size_t try_hash(size_t (*bucket_of)(const void *object))
{
	char **names = must(pgc_new_pointers(NAMES));
	size_t buckets[NAMES], lost = 0;

	for (size_t i = 0; i < NAMES; i++) {
		names[i] = new_name(i);
		buckets[i] = bucket_of(names[i]);
	}
	for (size_t i = 0; i < NAMES; i++)
		lost += bucket_of(names[i]) != buckets[i];
	return lost;
}

int main(int argc, char **argv)
{
	const char *choice = argc == 2 ? argv[1] : "";
	size_t lost;

	if (pgc_init(NULL) != 0)
		errx(2, "%s", pgc_error());
	if (strcmp(choice, "sort") == 0)
		lost = try_sort(sort_safely);
	else if (strcmp(choice, "sort-wrong") == 0)
		lost = try_sort(sort_wrong);
	else if (strcmp(choice, "hash") == 0)
		lost = try_hash(bucket_safely);
	else if (strcmp(choice, "hash-wrong") == 0)
		lost = try_hash(bucket_wrong);
	else
		errx(2, "takes one of sort, sort-wrong, hash and hash-wrong");
	printf("%zu of %d names lost\n", lost, NAMES);
	return lost != 0;
}
