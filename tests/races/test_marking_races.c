// SPDX-License-Identifier: MIT
/*
 * The classic races of concurrent marking, on each barrier that this machine has. The only
 * references to some old objects leave an unscanned holder before the marker gets there, wait on
 * the stack while it runs, and then go to a place that it has been through or never looks at.
 */
#define PGC_SOFTWARE_CARDS
#include "support/cards.h"
#include "support/cycles.h"

#include <pagegc.h>
#include <pagegc/barrier.h>

#include "cycle/cycle.h"
#include "heap/object.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 300 };

enum destination {
	SCANNED,
	SCANNED_LARGE,
	STACK,
	YOUNG,
	PROMOTED,
	NEW_OLD,
	NEW_LARGE,
	DESTINATIONS
};
enum { LARGE_COUNT = 40000 };

static struct race {
	enum destination destination;
	enum step step; /* before which the references move */
	bool young_collection; /* one follows, and harvests the card */
	bool without_card;
} race;

static struct link **volatile root; /* its first slot leads to the destination */

static void count_white(struct link *volatile *held)
{
	size_t white = 0;

	for (size_t i = 0; i < COUNT; i++)
		white += is_white(heap_range(), (uintptr_t)held[i]);
	/* Stale words on the stack keep a few. */
	CHECK(white > COUNT / 2);
}

static void make_destination(void)
{
	size_t count = race.destination == NEW_LARGE || race.destination == SCANNED_LARGE ?
			       LARGE_COUNT :
			       COUNT;
	void *made = race.destination == NEW_OLD ? pgc_new_fixed_pointers(count) :
						   pgc_new_pointers(count);

	CHECK(made);
	PGC_STORE(root[0], made);
}

__attribute__((noinline)) static void move_from_stack(struct link *volatile *held)
{
	if (!root[0])
		make_destination();

	struct link **destination = (struct link **)root[0];

	for (size_t i = 0; i < COUNT; i++) {
		if (race.without_card)
			destination[i] = held[i];
		else
			PGC_STORE(destination[i], held[i]);
		held[i] = NULL;
	}
}

static void run_race(void)
{
	struct link *volatile held[COUNT] = { NULL };

	root = pgc_new_fixed_pointers(1);
	if (race.destination <= SCANNED_LARGE)
		make_destination();

	struct link **unscanned = new_old_pairs(COUNT);

	run_cycle_to(STEP_MARK);
	for (size_t i = 0; i < COUNT; i++) {
		held[i] = unscanned[i];
		PGC_STORE(unscanned[i], NULL);
	}
	run_cycle_to(race.step);
	count_white(held);
	if (race.destination != STACK)
		move_from_stack(held);
	for (int i = race.destination == PROMOTED ? 3 : race.young_collection; i; i--) {
		scrub_stack();
		pgc_collect_young();
	}
	run_cycle_to(STEP_NONE);
	for (size_t i = 0; i < COUNT; i++)
		check_pair(race.destination == STACK ? held[i] : ((struct link **)root[0])[i], i);
}

/* Stress poisons what is freed, and at this interval collects nothing. */
#define CHECKED "stress=1000000000,verify=1,tenuring-threshold=2"

static void on_barrier(const char *barrier)
{
	/* Each with two steps before which the references move. */
	static const struct {
		const char *name;
		enum step steps[2];
	} collectors[] = {
		{ "cms", { STEP_PRECLEAN, STEP_REMARK } },
		{ "g1", { STEP_PRECLEAN, STEP_REMARK } },
		{ "z", { STEP_PRECLEAN, STEP_REMARK } },
		{ "sticky", { STEP_MARK, STEP_REMARK } },
	};
	const unsigned int ways = 4 * ARRAY_SIZE(collectors);
	char options[128];

	snprintf(options, sizeof(options), CHECKED ",barrier=%s", barrier);
	for (unsigned int i = 0; i < DESTINATIONS * ways; i++) {
		unsigned int way = i % ways;

		race = (struct race){ i / ways, collectors[way / 4].steps[i % 2], i & 2, false };
		if (!in_guest() || way == 6 || way == (race.destination % 2 ? 3 : 9) ||
		    way == (race.destination % 2 ? 13 : 15))
			run_with_cycles(collectors[way / 4].name, options, run_race);
	}
}

static void no_race_loses_an_object(void **state)
{
	(void)state;
	for (size_t i = 0; pgc_barrier_list(i); i++)
		if (takes_long_runs(pgc_barrier_list(i)))
			on_barrier(pgc_barrier_list(i));
}

static void expect_complaint(const char *options, const char *phrase)
{
	char all[128];

	snprintf(all, sizeof(all), "heap-max=32m,barrier=software,%s", options);

	struct outcome outcome = run_child(all, run_race);

	if (!strstr(outcome.output, phrase))
		fail_msg("With \"%s\", no \"%s\" in:\n%s", all, phrase, outcome.output);
}

static void a_missing_card_is_noticed(void **state)
{
	(void)state;
	skip_in_guest();
	race = (struct race){ SCANNED, STEP_REMARK, false, true };
	expect_complaint("collector=cms," CHECKED, "is unmarked under a marked object");
	expect_complaint("collector=sticky," CHECKED, "is unmarked under a marked object");
	expect_complaint("collector=g1,stress=1000000000", "pair->value");
	expect_complaint("collector=sticky,stress=1000000000", "pair->value");
}

static void check_and_use(struct link **pairs)
{
	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < 10 * COUNT; i += 3) {
			check_pair(pairs[i], i);
			PGC_STORE(pairs[i], new_pair(i));
		}
		run_cycle_to(STEP_NONE);
		pgc_collect_young();
	}
}

static void fork_and_collect_at_step(void)
{
	struct link **pairs = new_old_pairs(10 * COUNT);

	for (size_t i = 0; i < 10 * COUNT; i++)
		if (i % 3)
			PGC_STORE(pairs[i], NULL);
	run_cycle_to(race.step);

	pid_t child = fork();

	check_and_use(pairs);
	if (!child)
		_exit(0);
	await_child(child);
	run_cycle_to(race.step);
	pgc_collect();
	CHECK(!cycle_step());
	check_and_use(pairs);
}

static void fork_and_full_collections_come_at_any_step(void **state)
{
	static const struct {
		const char *collector;
		enum step step;
	} steps[] = {
		{ "cms", STEP_MARK_START },	{ "cms", STEP_MARK },
		{ "cms", STEP_SWEEP },		{ "g1", STEP_SCAN_ROOT_REGIONS },
		{ "g1", STEP_PRECLEAN },	{ "g1", STEP_REMARK },
		{ "g1", STEP_SELECT_REGIONS },	{ "g1", STEP_SWEEP },
		{ "g1", STEP_REMEMBER },	{ "z", STEP_CLEAR_MARKS },
		{ "z", STEP_MARK_START },	{ "z", STEP_REMARK },
		{ "z", STEP_CLEAR_REFERENCES }, { "z", STEP_REMOVE_DEAD },
		{ "z", STEP_SELECT_REGIONS },	{ "sticky", STEP_MARK },
		{ "sticky", STEP_REMARK },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (in_guest() && *steps[i].collector == 'z' && i % 3)
			continue;
		race.step = steps[i].step;
		run_with_cycles(steps[i].collector, CHECKED ",heap-max=4m,heap-min=1m",
				fork_and_collect_at_step);
	}
}

/* The fastest marker needs several times the shortest limit for it. */
enum { LONG_LIST = 600000 };

__attribute__((noinline)) static void make_list(void)
{
	root = pgc_new_fixed_pointers(1);
	for (size_t i = 0; i < LONG_LIST; i++) {
		struct link *link = new_link(i);

		link->next = root[0];
		PGC_STORE(root[0], link);
	}
}

static const struct marking {
	const char *collector;
	enum step before_roots;
	const char *last_pause; /* in the log */
} markings[] = {
	{ "z", STEP_MARK_START, "Pause Mark End" },
	{ "cms", STEP_MARK_START, "Pause Remark" },
	{ "g1", STEP_SCAN_ROOT_REGIONS, "Pause Remark" },
	{ "sticky", STEP_MARK, "Pause Remark" },
}, *marking;

/* Only the last pause finds the list, and has no time for it. */
static void spring_a_list_on_the_last_pause(void)
{
	size_t left = LONG_LIST;

	make_list();
	scrub_stack();
	pgc_collect();
	run_cycle_to(marking->before_roots);

	/* Inverted, it is no root, and nothing is freed or moved before the pause has seen it. */
	volatile uintptr_t list = ~(uintptr_t)root[0];

	PGC_STORE(root[0], NULL);
	run_cycle_to(STEP_REMARK);
	list = ~list;
	run_cycle_to(STEP_NONE);
	for (const struct link *link = (struct link *)list; link; link = link->next)
		CHECK(link->value == --left);
	CHECK(!left);
}

static void a_mark_end_that_runs_out_of_time_is_repeated(void **state)
{
	(void)state;
	skip_in_guest();
	for (marking = markings; marking < markings + ARRAY_SIZE(markings); marking++)
		/* A busy machine makes the rest of a pause long, and so earns the tracing more
		 * time. */
		for (int tries = 0;; tries++) {
			const char *log = run_with_cycles(
				marking->collector,
				"heap-max=160m,stress=1000000000,pause-target=100us",
				spring_a_list_on_the_last_pause);

			assert_non_null(log = strstr(log, marking->last_pause));
			if (strstr(log + 1, marking->last_pause))
				break;
			assert_true(tries < 20);
		}
}

/* Every card is dirty in every pause, and the program is never done with its pairs. */
static void keep_storing(void)
{
	struct link **pairs = new_old_pairs(10 * COUNT);

	run_cycle_to(STEP_MARK);
	cycle_hold_at(STEP_NONE);
	for (size_t i = 0; cycle_step(); i = (i + 1) % (10 * COUNT)) {
		check_pair(pairs[i], i);
		PGC_STORE(pairs[i], new_pair(i));
	}

	struct pgc_stats stats;

	CHECK(pgc_get_stats(&stats) == 0 && stats.full_collections == 1);
}

static void marking_ends_without_a_barrier(void **state)
{
	(void)state;
	skip_in_guest();
	run_with_cycles("z", "barrier=none,pause-target=100us,heap-max=1g", keep_storing);
	run_with_cycles("sticky", "barrier=none,pause-target=100us,heap-max=1g", keep_storing);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_race_loses_an_object),
		cmocka_unit_test(a_missing_card_is_noticed),
		cmocka_unit_test(fork_and_full_collections_come_at_any_step),
		cmocka_unit_test(a_mark_end_that_runs_out_of_time_is_repeated),
		cmocka_unit_test(marking_ends_without_a_barrier),
	};

	return run_suite(tests);
}
