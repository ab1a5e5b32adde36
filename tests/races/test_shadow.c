// SPDX-License-Identifier: MIT
/* The shadow model on each collector. SHADOW_SEED and SHADOW_STEPS choose another run. */
#include "support/population.h"
#include "support/rounds.h"
#include "support/shadow.h"
#include "support/text.h"

#include <pagegc.h>
#include <pagegc/barrier.h>

#include "heap/cards.h"
#include "heap/cell_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ENOUGH_TRAPS = 50 };

static struct shadow_run run;
static bool drop_cards;

int __real_pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags);

/* On sticky young objects lie among the old. */
static bool is_old_card(size_t card)
{
	size_t granules = ((size_t)1 << pgc_barrier_card_shift(heap.barrier)) / GRANULE;
	size_t first = card * granules;

	return objects_may_move() || (bitmap_count(cells.used, first, first + granules) &&
				      !bitmap_count(cells.young, first, first + granules));
}

/* The linker sends harvests here, also those of a barrier's trial at the start. */
int __wrap_pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *table, unsigned int flags)
{
	int result = __real_pgc_barrier_harvest(barrier, table, flags);

	if (drop_cards && barrier == pgc_heap_barrier())
		for_each_set_bit(card, table, card_of(heap_range().start),
				 card_of(heap_range().end))
			if (is_old_card(card)) {
				fputs("dropping a card\n", stderr);
				bitmap_clear(table, card);
				break;
			}
	return result;
}

void *__real_pgc_barrier_awaited(pgc_barrier *barrier);

/* Each round gives the threads a moment to run into it, until some have. */
void *__wrap_pgc_barrier_awaited(pgc_barrier *barrier)
{
	static uint64_t revoked_before;
	pgc_barrier_counters counters = pgc_barrier_read_counters(barrier);

	if (counters.read_traps < ENOUGH_TRAPS && counters.pages_revoked != revoked_before)
		usleep(in_guest() ? 10000 : 1000);
	revoked_before = counters.pages_revoked;
	return __real_pgc_barrier_awaited(barrier);
}

static void prepare(unsigned int threads, unsigned int steps)
{
	run = (struct shadow_run){ .seed = suite_setting("SHADOW_SEED", 1),
				   .threads = threads,
				   .steps = suite_setting("SHADOW_STEPS",
							  in_guest() ? steps / 10 : steps) };
	drop_cards = false;
}

static void body(void)
{
	struct pgc_stats stats;

	shadow_run(&run);
	CHECK(pgc_get_stats(&stats) == 0 && stats.young_collections > 0);
}

static void one_thread(void **state)
{
	(void)state;
	prepare(1, 150000);
	expect_success_on_each_collector("heap-max=24m", body);
}

static void several_threads(void **state)
{
	(void)state;
	prepare(4, 60000);
	expect_success_on_each_collector("heap-max=32m,young-size=1m,tenuring-threshold=3", body);
}

static void verified_with_small_regions(void **state)
{
	(void)state;
	prepare(3, 12000);
	expect_success_on_each_collector("heap-max=24m,region-size=64k,young-size=1m,verify=1",
					 body);
}

static void with_cycles_that_never_rest(void **state)
{
	(void)state;
	prepare(3, 8000);
	expect_success(
		"collector=g1,heap-max=24m,region-size=64k,workers=4,concurrent-workers=3,marking-trigger=1,pause-target=100us,large-object=1k,verify=1",
		body);
	expect_success(RESTLESS_STICKY ",heap-max=24m,region-size=64k,pause-target=100us,verify=1",
		       body);
}

static void sticky_without_cycles(void **state)
{
	(void)state;
	prepare(3, 20000);
	expect_success("collector=serial,moving=0,heap-max=24m,young-size=1m", body);
}

/* Once as it paces itself, and once with cycles all the time. Stress poisons what is freed. */
static void sticky_on_each_barrier(void **state)
{
	char options[256];
	const char *name;

	(void)state;
	for (size_t i = 0; (name = pgc_barrier_list(i)); i++) {
		int length = snprintf(options, sizeof(options),
				      "collector=sticky,heap-max=24m,barrier=%s", name);

		if (!takes_long_runs(name))
			continue;
		prepare(3, 20000);
		expect_success(options, body);
		snprintf(options + length, sizeof(options) - length,
			 "," RESTLESS_STICKY ",young-size=512k,stress=1000000000");
		expect_success(options, body);
	}
}

static void under_stress(void **state)
{
	(void)state;
	prepare(2, 6000);
	expect_success_on_each_collector("heap-max=24m,stress=100", body);
}

/* A short run may happen to move nothing, or to touch no revoked page. */
static void run_until(bool (*is_enough)(void))
{
	for (int runs = 0; !is_enough(); runs++, run.seed++) {
		CHECK(runs < 30);
		shadow_run(&run);
	}
}

static bool has_trapped(void)
{
	return pgc_barrier_read_counters(pgc_heap_barrier()).read_traps &&
	       heap_stats().relocated_concurrently;
}

static bool has_relocated_in_pauses(void)
{
	return heap_stats().relocated_in_pauses;
}

static void relocate_concurrently(void)
{
	run_until(has_trapped);
}

static void relocate_in_pauses(void)
{
	run_until(has_relocated_in_pauses);
	CHECK(!heap_stats().relocated_concurrently);
}

/* The stress option poisons what is freed, and leaves no rest between steps. */
static const char *relocating(const char *barrier, unsigned int steps, const char *more)
{
	static char options[256];

	need_barrier(barrier);
	prepare(3, steps);
	run.turns_per_cycle = 20;
	snprintf(options, sizeof(options),
		 RESTLESS_Z ",heap-max=32m,stress=1000000000,barrier=%s,%s", barrier, more);
	return options;
}

static void relocation_on_kmod(void **state)
{
	(void)state;
	expect_success(relocating("kmod", 25000, ""), relocate_concurrently);
}

static void relocation_on_uffd(void **state)
{
	const char *options = relocating("uffd", 15000, "");

	(void)state;
	need_system_calls_served();
	expect_success(options, relocate_concurrently);
}

static void relocate_as_the_kernel_allows(void)
{
	(may_serve_system_calls() ? relocate_concurrently : relocate_in_pauses)();
}

static void relocation_on_uffd_without_privilege(void **state)
{
	(void)state;
	expect_success_without_privilege(relocating("uffd", 8000, ""),
					 relocate_as_the_kernel_allows);
}

static void relocation_on_other_barriers(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(relocating("mprotect", 8000, "relocation=concurrent"),
		       relocate_concurrently);
	expect_success(relocating("software", 8000, ""), relocate_in_pauses);
	expect_success(relocating("none", 4000, ""), relocate_in_pauses);
}

/* Returns what the child said as it failed. */
static const char *fail_by_dropping_cards(const char *collector, const char *more)
{
	static struct outcome outcome;
	char options[128];

	prepare(1, 150000);
	drop_cards = true;
	snprintf(options, sizeof(options), "collector=%s,heap-max=24m,young-size=1m,%s", collector,
		 more);
	outcome = run_child(options, body);
	assert_int_not_equal(outcome.status, 0);
	assert_holds(outcome.output, "dropping");
	return outcome.output;
}

static void the_model_notices_a_dropped_card(void **state)
{
	(void)state;
	fail_by_dropping_cards("serial", "");
	fail_by_dropping_cards("sticky", "");
}

static void verify_names_a_dropped_card(void **state)
{
	(void)state;
	assert_holds(fail_by_dropping_cards("serial", "verify=1"),
		     "is young, but the card is clean");
	assert_holds(fail_by_dropping_cards("sticky", "verify=1"),
		     "is young, but the card is clean");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_thread),
		cmocka_unit_test(several_threads),
		cmocka_unit_test(verified_with_small_regions),
		cmocka_unit_test(with_cycles_that_never_rest),
		cmocka_unit_test(sticky_without_cycles),
		cmocka_unit_test(sticky_on_each_barrier),
		cmocka_unit_test(under_stress),
		cmocka_unit_test(relocation_on_kmod),
		cmocka_unit_test(relocation_on_uffd),
		cmocka_unit_test(relocation_on_uffd_without_privilege),
		cmocka_unit_test(relocation_on_other_barriers),
		cmocka_unit_test(the_model_notices_a_dropped_card),
		cmocka_unit_test(verify_names_a_dropped_card),
	};

	return run_suite(tests);
}
