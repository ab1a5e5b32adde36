/* SPDX-License-Identifier: MIT */
/*
 * For races with a young collection that runs beside the program. It is held at each of its steps,
 * while the only references to some pairs move to new homes. Include it first.
 */
#pragma once
#define PGC_SOFTWARE_CARDS
#include "support/cycles.h"
#include "support/sticky.h"

#include "cycle/allocate.h"
#include "cycle/sizing.h"
#include "space/young/young.h"
#include "thread/background.h"
#include "thread/world.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 300, SPACING = 130, LARGE_COUNT = COUNT * SPACING };

enum home { TYPED, POINTERS, UNTYPED, LARGE, STATIC_DATA, ROOT_RANGE, HANDLE, HOMES };
enum age { OLD, SURVIVING, NEW, AGES };

#define for_each_young_step(step) \
	for (enum step step = STEP_YOUNG_MARK; (step) <= STEP_YOUNG_SWEEP; (step)++)

static bool drops_cards;
static bool tenures; /* young collections find eden full, and keep all of it unmarked */

/* Roots point straight into the homes, so a marker is through with those at once. */
static struct link **homes[COUNT];
static pgc_handle *handles[COUNT];
static struct link **pairs; /* old, and where they are at first */

static inline struct link **new_home(enum home home, size_t index)
{
	static struct link *statics[COUNT], **range;

	switch (home) {
	case TYPED:
		return &new_link(0)->next;
	case POINTERS:
		return (struct link **)pgc_new_pointers(30) + index % 30;
	case UNTYPED:
		return (struct link **)pgc_new_untyped(240) + index % 30;
	case LARGE:
		return index ? homes[index - 1] + SPACING : pgc_new_pointers(LARGE_COUNT);
	case STATIC_DATA:
		return &statics[index];
	case ROOT_RANGE:
		if (!range) {
			CHECK((range = calloc(LARGE_COUNT, sizeof(void *))));
			CHECK(pgc_roots_add(range, LARGE_COUNT * sizeof(void *)) == 0);
		}
		return range + index * SPACING;
	default:
		CHECK((handles[index] = handles[index] ?: pgc_handle_new(NULL)));
		return NULL;
	}
}

static inline void make_homes(enum home home)
{
	for (size_t i = 0; i < COUNT; i++)
		homes[i] = new_home(home, i);
}

static inline void put(size_t index, struct link *pair)
{
	if (!homes[index])
		pgc_handle_set(handles[index], pair);
	else if (drops_cards || !range_contains(heap_range(), (uintptr_t)homes[index]))
		*homes[index] = pair;
	else
		PGC_STORE(*homes[index], pair);
}

static inline struct link *get(size_t index)
{
	return homes[index] ? *homes[index] : pgc_handle_get(handles[index]);
}

/* What is dead may be whole until it is swept. */
static inline void check_alive(const struct link *pair, size_t value)
{
	CHECK(cell_exists((uintptr_t)pair) && cell_exists((uintptr_t)pair->next));
	check_pair(pair, value);
}

static inline void check_homes(void)
{
	for (size_t i = 0; i < COUNT; i++)
		check_alive(get(i), i);
}

static inline void fill_pairs(void)
{
	for (size_t i = 0; i < COUNT; i++)
		PGC_STORE(pairs[i], new_pair(i));
}

static inline void fill_homes(void)
{
	for (size_t i = 0; i < COUNT; i++)
		put(i, new_pair(i));
}

/* Roots are scanned only in pauses, so a stack hides the pairs from a marker. */
static __attribute__((unused)) no_inline void take_pairs(struct link *volatile *held)
{
	for (size_t i = 0; i < COUNT; i++) {
		held[i] = pairs[i];
		PGC_STORE(pairs[i], NULL);
	}
}

static __attribute__((unused)) no_inline void put_pairs(struct link *volatile *held)
{
	for (size_t i = 0; i < COUNT; i++) {
		put(i, held[i]);
		held[i] = NULL;
	}
}

static __attribute__((unused)) no_inline void check_unreached(struct link *volatile *held,
							      const uint64_t *table)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += cell_bit(table, (uintptr_t)held[i]);
	CHECK_AT_LEAST(count, COUNT - STALE_WORDS);
}

/* Ends all collections, and leaves nothing young. The first untyped object would start one. */
static inline void start_afresh(void)
{
	cycle_hold_at(STEP_NONE);
	CHECK(pgc_new_untyped(1) && (pairs = pgc_new_pointers(COUNT)));
	collect_all();
}

static inline void collect_overlapping(void *unused)
{
	(void)unused;
	background_exclude();
	if (tenures) {
		policy.eden.tenures_in_place = true;
		young.eden_size = 0;
	}
	collector->collect((struct collection){ SCOPE_YOUNG, "Test", .is_for_allocation = tenures,
						.may_overlap = true });
	background_admit();
}

/*
 * There is one hold, so that of a cycle is given up only once the cycle stands still anyway. By
 * then the marker may have come to its last pause, but no further.
 */
static inline void ask_for_young(enum step step)
{
	if (!cycle_step())
		cycle_hold_at(step);
	world_exclusive(collect_overlapping, NULL);
	cycle_hold_at(step);
}

/* Runs a young collection, a new one if need be, up to this step. */
static inline void run_young_to(enum step step)
{
	scrub_stack();
	if (cycle_young_step())
		cycle_hold_at(step);
	else
		ask_for_young(step);
	cycle_complete();
	CHECK(cycle_young_step() == step);
}

/* A cycle that is running stays where it is. */
static inline void end_young(void)
{
	scrub_stack();
	cycle_hold_at(cycle_step());
	cycle_complete();
	CHECK(!cycle_young_step());
}

static inline void run_young(void)
{
	run_young_to(STEP_YOUNG_REMARK);
	end_young();
}

/* As after a failed last pause. The marker then harvests and scans what that pause would have. */
static inline void mark_again(void)
{
	CHECK(cycle_young_step() == STEP_YOUNG_REMARK);
	background_exclude();
	cycle_skip_to(STEP_YOUNG_MARK);
	background_admit();
	run_young_to(STEP_YOUNG_REMARK);
}

/* Begins a young collection. Until its last pause, the marker does not come across the pairs. */
static inline void hide_closed_pairs(struct link *volatile *held, enum step step)
{
	run_young_to(STEP_YOUNG_MARK);
	take_pairs(held);
	run_young_to(step);
	if (step != STEP_YOUNG_SWEEP)
		check_unreached(held, cells.closed);
}

static inline void prepare_homes(enum home home, enum age age)
{
	if (age == OLD)
		make_homes(home);
	start_afresh();
	if (age == SURVIVING)
		make_homes(home);
}

/* The even homes have closed pairs or their survivors, and the odd ones new pairs. */
static inline void renew_odd_pairs(void)
{
	for (size_t i = 1; i < COUNT; i += 2)
		put(i, new_pair(i));
}

static inline void check_now_and_later(void)
{
	end_young();
	check_homes();
	make_garbage(MIB);
	run_young();
	check_homes();
}

#define OVERLAPPING \
	"concurrent-young=always,finalizer-thread=0,young-size=8m,stress=1000000000,log=/dev/null"

/* A guest adds its own barrier. The verifier changes which roots are read, and when. */
static inline void run_on_each_barrier(void **body)
{
	static const char *const variants[] = {
		OVERLAPPING,
		OVERLAPPING ",verify=1",
		OVERLAPPING ",barrier=software",
		OVERLAPPING ",barrier=software,verify=1",
		OVERLAPPING ",barrier=mprotect",
		OVERLAPPING ",barrier=mprotect,verify=1",
	};

	for (size_t i = 0; i < (in_guest() ? 1 : ARRAY_SIZE(variants)); i++)
		run_with_cycles("sticky", variants[i], (void (*)(void))(*body));
}

static inline void expect_dropped_card_noticed(void (*body)(void))
{
	skip_in_guest();
	drops_cards = true;

	struct outcome outcome = run_child("collector=sticky,heap-max=32m,workers=2,"
					   "marking-trigger=100,barrier=software," OVERLAPPING,
					   body);

	drops_cards = false;
	assert_non_null(strstr(outcome.output, "failed: cell"));
}

#define RACE(body)                                                     \
	{                                                              \
#body, run_on_each_barrier, NULL, NULL, (void *)(body) \
	}
