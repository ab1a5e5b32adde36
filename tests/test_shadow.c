// SPDX-License-Identifier: MIT
/* The shadow model on each collector. SHADOW_SEED and SHADOW_STEPS choose another run. */
#include "support/child.h"
#include "support/shadow.h"

#include <pagegc.h>
#include <pagegc/barrier.h>

#include <stdlib.h>
#include <string.h>

static struct shadow_run run;
static bool drop_cards;

int __real_pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags);

/* The linker sends the collector's harvests here. The old generation starts at the first card. */
int __wrap_pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags)
{
	int result = __real_pgc_barrier_harvest(barrier, cards, flags);

	for (size_t word = 0; drop_cards && word < 64; word++)
		if (cards[word]) {
			cards[word] &= cards[word] - 1;
			break;
		}
	return result;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : otherwise;
}

static void prepare(unsigned int threads, unsigned int steps)
{
	run = (struct shadow_run){ setting("SHADOW_SEED", 1), threads,
				   setting("SHADOW_STEPS", in_guest() ? steps / 10 : steps) };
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
	expect_success("collector=cms,heap-max=24m,young-size=1m,marking-trigger=1,moving=0", body);
}

static void under_stress(void **state)
{
	(void)state;
	prepare(2, 6000);
	expect_success_on_each_collector("heap-max=24m,stress=100", body);
}

static void the_model_notices_a_dropped_card(void **state)
{
	(void)state;
	prepare(1, 150000);
	drop_cards = true;
	assert_int_not_equal(run_child("collector=serial,heap-max=24m,young-size=1m", body).status,
			     0);
}

static void verify_names_a_dropped_card(void **state)
{
	(void)state;
	prepare(1, 150000);
	drop_cards = true;

	struct outcome outcome =
		run_child("collector=serial,heap-max=24m,young-size=1m,verify=1", body);

	assert_non_null(strstr(outcome.output, "is young, but the card is clean"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_thread),
		cmocka_unit_test(several_threads),
		cmocka_unit_test(verified_with_small_regions),
		cmocka_unit_test(with_cycles_that_never_rest),
		cmocka_unit_test(under_stress),
		cmocka_unit_test(the_model_notices_a_dropped_card),
		cmocka_unit_test(verify_names_a_dropped_card),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
