// SPDX-License-Identifier: MIT
/*
 * Generational marking with sticky marks: a mark stays from one collection to the next, so old
 * means marked. Objects have no headers, and never move.
 */
#include "base/options.h"
#include "collector/collectors.h"
#include "cycle/allocate.h"
#include "cycle/cell_pauses.h"
#include "policy/costs.h"
#include "policy/pacing.h"
#include "policy/sizing.h"
#include "space/cells/blocks.h"
#include "trace/binding.h"

/* Marking so little takes no longer than a young pause may. */
#define TINY_HEAP (2 * MIB)

#define LEAST_EDEN (8 * MIB)
#define MOST_EDEN_FLOOR (48 * MIB)

enum { SLICES_PER_TARGET = 4, EDEN_PER_FIXED_NS = 16 };

/* How long the next pause may mark. It grows each time, so that every cycle ends. */
static uint64_t patience_ns;

static uint64_t take_patience(void)
{
	uint64_t ns = patience_ns;

	patience_ns = ns < OS_FOREVER / 2 ? ns + ns / 2 : OS_FOREVER;
	return ns;
}

/* If the program has moved much behind the marker, that is left to another round beside it. */
static void remark(void)
{
	cell_collect_young();
	if (!cell_finish_marking(take_patience()))
		cycle_continue_at(STEP_MARK);
}

static const struct cycle_plan plan = {
	"Concurrent Cycle",
	.steps[STEP_MARK] = { "Concurrent Mark", .work = cell_step_mark },
	.steps[STEP_REMARK] = { "Pause Remark", .pause = remark },
};

static enum scope collect_all(struct collection full)
{
	pause_begin_full(&full);
	cell_collect_whole(&full);
	pause_end();
	return max_size(full.scope, SCOPE_FULL);
}

static void start_cycle(const char *cause)
{
	pause_begin(PAUSE_YOUNG, "Pause Young (Concurrent Start)", cause);
	cell_collect_young();
	cell_start_marking();
	pause_end();
	patience_ns = sizing.pause_target / SLICES_PER_TARGET;
	cycle_begin();
}

static bool is_at_limit(const struct collection *collection)
{
	return collection->is_for_allocation && !cell_young_is_due();
}

/* No thread is ever put to sleep: one that outruns the marker helps it, in its young pauses. */
static void collect_young(const struct collection *collection)
{
	bool is_marking = cycle_step() && !cycle_is_held(), has_caught_up = false;

	/* Ending the cycle then costs less than a full collection. */
	if (is_marking && is_at_limit(collection))
		patience_ns = OS_FOREVER;
	pause_begin(PAUSE_YOUNG, "Pause Young", collection->cause);
	cell_collect_young();
	if (is_marking && cycle_is_working() &&
	    (patience_ns == OS_FOREVER || sizing_is_past_plan()))
		has_caught_up = cell_assist_marking(max_size(
			take_patience(), left_of((uint64_t)costs_pause_budget(), pause_length())));
	pause_end();
	if (has_caught_up)
		cycle_end_step();
	if (is_marking && patience_ns == OS_FOREVER && !cycle_is_held())
		cycle_run_pause();
}

static enum scope collect(const struct collection *collection)
{
	bool is_asked_to_mark = collection->scope == SCOPE_CYCLE;
	struct collection full = *collection;

	if (collection->scope >= SCOPE_FULL)
		return collect_all(full);
	if (cycle_step() || !(is_asked_to_mark || binding->wants_marking() ||
			      pacing_wants_cycle(0) || pacing_is_overdue())) {
		collect_young(collection);
	} else if (collector->is_concurrent && !is_at_limit(collection) &&
		   (is_asked_to_mark || options.marking_trigger ||
		    sizing_old_footprint() >= TINY_HEAP)) {
		start_cycle(collection->cause);
	} else {
		full.cause = is_asked_to_mark ? full.cause : "Ergonomics";
		return collect_all(full);
	}
	return collection->scope;
}

static size_t eden_limit(void)
{
	return costs_eden_within(costs_pause_budget());
}

/* Stopping threads and scanning roots cost as much for a small eden, however small the heap. */
static size_t eden_floor(void)
{
	size_t least = min_size(LEAST_EDEN, eden_limit());

	return options.adaptive ? clamp_double(costs_least_fixed() * EDEN_PER_FIXED_NS, least,
					       MOST_EDEN_FLOOR) :
				  least;
}

const struct collector *sticky_collector(const struct collector *like)
{
	static struct collector sticky = {
		.name = "sticky",
		.space = &cell_heap_space,
		.plan = &plan,
		.promotes_all = true,
		.adapts = true,
		.pause_target = 20 * NS_PER_MS,
		.planned_share = 0.9,
		.slack_percent = 100,
		.begin_pause = cell_pause_begin,
		.end_pause = cell_pause_end,
		.abandon_cycle = cell_unwhiten,
		.eden_limit = eden_limit,
		.eden_floor = eden_floor,
		.collect = collect,
	};

	sticky.is_parallel = sticky.scavenges = !like || like->is_parallel;
	sticky.is_concurrent = !like || like->is_concurrent;
	return &sticky;
}
