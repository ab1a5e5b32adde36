// SPDX-License-Identifier: MIT
/* When a heap that thrashes refuses to allocate, for made-up histories. */
#include "support/child.h"

#include "policy/overhead.h"

/* A program at 95% of 64 MiB, whose turns and collections alternate for a minute. */
static const struct history {
	const char *name;
	unsigned int turn_ms, pause_ms, cpu_ms;
	size_t growth, swing; /* of the live data: for each collection, and within 50 of them */
	unsigned int earliest_s, latest_s; /* for the refusal; 0 if there must be none */
} histories[] = {
	{ "a leak", 1, 20, 20, 4 * KIB, 0, 1, 2 },
	{ "a leak with two workers", 1, 20, 40, 4 * KIB, 0, 1, 2 },
	{ "a leak on a tenth of a CPU", 10, 200, 20, 4 * KIB, 0, 10, 20 },
	{ "a slower leak", 1, 20, 20, 256, 0, 5, 15 },
	{ "steady data", 1, 20, 20, .growth = 0 },
	{ "data that swings", 1, 20, 20, .swing = MIB },
	{ "growth in a program that gets on", 20, 20, 20, .growth = KIB },
	{ "the same on a tenth of a CPU", 200, 200, 20, .growth = KIB },
};

static unsigned int second_of_refusal(const struct history *history)
{
	struct overhead overhead = { 0 };
	const size_t limit = 64 * MIB;

	for (uint64_t count = 0, now = 0; now < 60 * NS_PER_SECOND; count++) {
		uint64_t began = now + history->turn_ms * NS_PER_MS;
		size_t live = limit / 100 * 95 + count * history->growth +
			      count % 50 * history->swing / 50;
		bool is_judged = overhead_is_suspected(&overhead);

		now = began + history->pause_ms * NS_PER_MS;
		assert_true(overhead_is_tight(live, limit));
		overhead_add(&overhead, began, now, history->cpu_ms * NS_PER_MS);
		if (is_judged && overhead_judge(&overhead, live, limit)) {
			assert_true(overhead_persists(&overhead, live));
			assert_false(overhead_persists(&overhead, live - 64 * KIB));
			return now / NS_PER_SECOND;
		}
	}
	return 0;
}

static void the_overhead_limit_refuses_only_a_leak_that_thrashes(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(histories); i++) {
		unsigned int second = second_of_refusal(&histories[i]);

		if (second < histories[i].earliest_s || second > histories[i].latest_s)
			fail_msg("%s: refused in second %u", histories[i].name, second);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_overhead_limit_refuses_only_a_leak_that_thrashes),
	};

	return run_suite(tests);
}
