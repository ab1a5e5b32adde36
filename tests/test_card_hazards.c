// SPDX-License-Identifier: MIT
/* Forks, system calls and stops lose no card, on every barrier that this kernel offers. */
#define PGC_SOFTWARE_CARDS
#include "support/chain.h"
#include "support/child.h"
#include "support/steps.h"

#include <pagegc.h>
#include <pagegc/barrier.h>

#include "base/base.h"
#include "os/os.h"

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
	CHECK(pgc_new_bytes(20000));
	check(tables[index], round);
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
	collect_during(fork_or_refill, ARRAY_SIZE(tables) + 1, 20);
}

static no_inline void fill_through_pipe(uint64_t **table, uint64_t first)
{
	int ends[2];

	CHECK(pipe(ends) == 0);
	for (size_t i = 0; i < ENTRIES; i++) {
		uint64_t *number = new_number(first + i), **source = pgc_new_pointers(1);

		*source = number;
		CHECK(write(ends[1], source, sizeof(*source)) == sizeof(*source));
		CHECK(read(ends[0], &table[i * STRIDE], sizeof(*source)) == sizeof(*source));
		PGC_KEEP_ALIVE(number);
	}
	close(ends[0]);
	close(ends[1]);
}

static void pointers_that_the_kernel_stores(void)
{
	uint64_t **table = new_table();

	for (uint64_t round = 1; round < 3; round++) {
		/* The second leaves every card clean. */
		pgc_collect();
		pgc_collect_young();
		fill_through_pipe(table, round * ENTRIES);
		collect_young_and_check(table, round * ENTRIES);
	}
}

/* One young object hops through the table, so most stops fall inside PGC_STORE. */
static void hop(unsigned int index)
{
	uint64_t **table = tables[index];

	PGC_STORE(table[0], new_number(index + 1));
	for (size_t i = 0; i < 100 * ENTRIES; i++) {
		uint64_t **from = &table[i % ENTRIES * STRIDE];

		PGC_STORE(table[(i + 1) % ENTRIES * STRIDE], *from);
		*from = NULL;
	}
	CHECK(*table[0] == index + 1);
}

static void stops_between_a_store_and_its_card(void)
{
	tables[0] = new_table();
	tables[1] = new_table();
	collect_during(hop, ARRAY_SIZE(tables), 100);
}

static const char *barrier;
static unsigned int needed;

static void open_barrier(void)
{
	pgc_barrier *opened = pgc_barrier_open(barrier, os_map(MIB), MIB);

	if (!opened)
		fprintf(stderr, "%s", pgc_error());
	_exit(!opened || (pgc_barrier_capabilities(opened) & needed) != needed);
}

static void run_on(const char *name, void (*body)(void))
{
	char options[100];

	snprintf(options, sizeof(options), "barrier=%s,verify=1", name);
	expect_success_in_small_heap(options, body);
}

static void run_on_each_barrier(unsigned int capabilities, void (*body)(void))
{
	unsigned int count = 0;

	needed = capabilities;
	for (size_t i = 0; (barrier = pgc_barrier_list(i)); i++) {
		struct outcome outcome = run_child(NULL, open_barrier);

		if (*outcome.output)
			print_message("Skipped here: %s\n", outcome.output);
		if (outcome.status)
			continue;
		run_on(barrier, body);
		count++;
	}
	assert_true(count > 0);
}

static void fork_on_each_barrier(void **state)
{
	(void)state;
	run_on_each_barrier(0, forks_among_allocation_and_collections);
}

static void system_calls_on_each_barrier_that_serves_them(void **state)
{
	(void)state;
	run_on_each_barrier(PGC_BARRIER_SYSTEM_CALLS | PGC_BARRIER_PLAIN_STORES,
			    pointers_that_the_kernel_stores);
}

static void software_cards(void **state)
{
	(void)state;
	run_on("software", stops_between_a_store_and_its_card);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fork_on_each_barrier),
		cmocka_unit_test(system_calls_on_each_barrier_that_serves_them),
		cmocka_unit_test(software_cards),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
