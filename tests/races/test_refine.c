// SPDX-License-Identifier: MIT
/* z leaves pages open after a pause, and the program's thread re-arms them. */
#include "support/child.h"
#include "support/cycles.h"
#include "support/population.h"
#include "support/rounds.h"
#include "support/suite.h"

#include "heap/cards.h"
#include "policy/policy.h"

#include <stdlib.h>

enum { SLOTS = 48 * MIB / sizeof(void *), PLACES = 16384, ROUNDS = 12 };

static size_t parts;
static bool has_new_part;

struct range __real_cards_rearm_next(uintptr_t from);

struct range __wrap_cards_rearm_next(uintptr_t from)
{
	struct range part = __real_cards_rearm_next(from);

	has_new_part = range_size(part);
	parts += has_new_part;
	return part;
}

bool __wrap_policy_has_brief_pause(const struct policy *policy, const struct measurements *now)
{
	(void)policy;
	(void)now;
	return true;
}

static struct link **table;
static uint64_t *values;

static no_inline void store(size_t place, uint64_t value)
{
	table[place * (SLOTS / PLACES)] = new_pair(values[place] = value);
}

static void check_table(void)
{
	for (size_t place = 0; place < PLACES; place++)
		if (values[place])
			check_pair(table[place * (SLOTS / PLACES)], values[place]);
}

/*
 * Stores land before their chunk is re-armed, between that and its scan, and afterwards. Now and
 * then a collection or a cycle comes while cards are queued.
 */
static void store_around_the_steps(void)
{
	unsigned int seed = 7;

	table = pgc_new_fixed_pointers(SLOTS);
	values = calloc(PLACES, sizeof(*values));
	for (uint64_t value = 1; parts < 2 * ROUNDS; value++) {
		CHECK(value < 100000);
		store(rand_r(&seed) % PLACES, value);
		make_garbage(16 * KIB);
		if (!has_new_part)
			continue;
		has_new_part = false;
		if (parts % 16 == 0)
			run_cycle_to(STEP_NONE);
		else if (parts % 5 == 0)
			collect_young();
		check_table();
	}
	make_garbage(16 * MIB);
	check_table();
}

#define OPTIONS "collector=z,heap-min=256m,heap-max=256m,young-size=4m,"

static void no_store_is_lost_under_uffd(void **state)
{
	(void)state;
	skip_in_guest();
	need_barrier("uffd");
	expect_success(OPTIONS "barrier=uffd", store_around_the_steps);
	expect_success(OPTIONS "barrier=uffd,verify=1", store_around_the_steps);
	expect_success(OPTIONS "barrier=uffd,audit=1", store_around_the_steps);
}

static void no_store_is_lost_under_mprotect(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(OPTIONS "barrier=mprotect", store_around_the_steps);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_store_is_lost_under_uffd),
		cmocka_unit_test(no_store_is_lost_under_mprotect),
	};

	return run_suite(tests);
}
