// SPDX-License-Identifier: MIT
/* A fork among busy threads leaves two whole, private heaps, on every barrier. */
#define PGC_SOFTWARE_CARDS
#include "support/cards.h"
#include "support/chain.h"
#include "support/steps.h"

#include <pagegc.h>

#include <stdio.h>
#include <unistd.h>

/* Each entry is on a page of its own, so that no other entry's card covers it. */
enum { ENTRIES = 16, STRIDE = OS_PAGE_SIZE / sizeof(void *) };

static uint64_t **new_table(void)
{
	uint64_t **table = pgc_new_fixed_pointers(ENTRIES * STRIDE);

	CHECK(table);
	return table;
}

static uint64_t *new_number(uint64_t value)
{
	uint64_t *number = pgc_new_bytes(sizeof(*number));

	CHECK(number && !*number);
	*number = value;
	return number;
}

static no_inline void fill(uint64_t **table, uint64_t first)
{
	for (size_t i = 0; i < ENTRIES; i++)
		PGC_STORE(table[i * STRIDE], new_number(first + i));
}

static no_inline void check(uint64_t **table, uint64_t first)
{
	for (size_t i = 0; i < ENTRIES; i++)
		CHECK(*table[i * STRIDE] == first + i);
}

static void collect_young_and_check(uint64_t **table, uint64_t first)
{
	scrub_stack();
	pgc_collect_young();
	for (int i = 0; i < 1000; i++)
		new_number(0);
	check(table, first);
}

static uint64_t **tables[2];

static void refill(unsigned int index)
{
	static __thread uint64_t round;

	fill(tables[index], ++round);
	for (int i = 0; i < 4; i++)
		CHECK(pgc_new_bytes(20000));
	check(tables[index], round);
	/* Emulated, the collections that they cause would leave the fork no turn. */
	if (in_guest())
		usleep(10000);
}

static void *go_on_as_child(void *table)
{
	fill(table, 200);
	collect_young_and_check(table, 200);
	return NULL;
}

/* The parent overwrites what the child expects, and the child what the parent does. */
static void fork_and_diverge(uint64_t **table)
{
	fill(table, 100);

	pid_t child = fork();

	if (!child) {
		collect_young_and_check(table, 100);
		join(spawn(go_on_as_child, table));
		pgc_collect();
		check(table, 200);
		_exit(0);
	}
	for (size_t i = 0; i < ENTRIES; i++)
		*table[i * STRIDE] += 200;
	collect_young_and_check(table, 300);
	fill(table, 400);
	await_child(child);
	collect_young_and_check(table, 400);
}

static void fork_or_refill(unsigned int index)
{
	if (index < ARRAY_SIZE(tables))
		refill(index);
	else
		fork_and_diverge(new_table());
}

static void forks_among_allocation_and_collections(void)
{
	tables[0] = new_table();
	tables[1] = new_table();
	collect_during(fork_or_refill, ARRAY_SIZE(tables) + 1, 15);
}

static void run_case_on(const char *barrier, void (*body)(void))
{
	char options[100];

	snprintf(options, sizeof(options), "barrier=%s,verify=1", barrier);
	expect_success_in_small_heap(options, body);
}

int main(void)
{
	static const struct barrier_case forks =
		BARRIER_CASE(forks_among_allocation_and_collections);
	int failures = 0;

	for (size_t i = 0; pgc_barrier_list(i); i++)
		failures += run_on_barrier(pgc_barrier_list(i), &forks, 1, run_case_on);
	return failures;
}
