// SPDX-License-Identifier: MIT
/*
 * Generational marking with sticky marks: a mark stays from one collection to the next, so old
 * means marked. Objects have no headers, and never move.
 */
#include "base/options.h"
#include "collector/collectors.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "cycle/nonmoving.h"
#include "cycle/sizing.h"
#include "os/os.h"
#include "trace/binding.h"

/* The heap is at its limit, where ending the cycle costs less than a full collection. */
static bool must_end_cycle;

static uint64_t deadline_in(uint64_t ns)
{
	return must_end_cycle ? OS_FOREVER : os_now_ns() + ns;
}

static bool mark(void)
{
	return cell_mark_and_preclean(OS_FOREVER);
}

/* If the program has moved much behind the marker, that is left to another round beside it. */
static void remark(void)
{
	pause_collect_young(NULL);
	if (!cell_finish_marking(deadline_in(policy_cell_remark_ns(&policy, pause_length()))))
		cycle_continue_at(STEP_MARK);
}

static const struct cycle_plan plan = {
	"Concurrent Cycle",
	.steps[STEP_MARK] = { "Concurrent Mark", .work = mark },
	.steps[STEP_REMARK] = { "Pause Remark", .pause = remark },
};

static void start_cycle(const char *cause)
{
	pause_begin(PAUSE_YOUNG, "Pause Young (Concurrent Start)", cause);
	pause_collect_young(NULL);
	cell_start_marking();
	pause_end();
	must_end_cycle = false;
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

	must_end_cycle |= is_marking && is_at_limit(collection);
	pause_begin(PAUSE_YOUNG, "Pause Young", collection->cause);
	pause_collect_young(NULL);
	if (is_marking && cycle_is_working() && (must_end_cycle || sizing_outlook().is_past_plan))
		PHASE("Assist Marking", has_caught_up = cell_mark_and_preclean(deadline_in(
						policy_assist_ns(&policy, pause_length()))));
	pause_end();
	if (has_caught_up)
		cycle_end_step();
	if (is_marking && must_end_cycle && !cycle_is_held())
		cycle_run_pause();
}

static enum scope collect(struct collection collection)
{
	bool is_asked_to_mark = collection.scope == SCOPE_CYCLE;

	if (collection.scope >= SCOPE_FULL)
		return pause_full(&collection);
	if (cycle_step() ||
	    !(binding->wants_marking() || cycle_is_due(&collection) || sizing_is_overdue())) {
		collect_young(&collection);
	} else if (collector->is_concurrent && !is_at_limit(&collection) &&
		   (is_asked_to_mark || options.marking_trigger || !sizing_outlook().is_tiny)) {
		start_cycle(collection.cause);
	} else {
		collection.cause = is_asked_to_mark ? collection.cause : "Ergonomics";
		return pause_full(&collection);
	}
	return collection.scope;
}

const struct collector *sticky_collector(const struct collector *like)
{
	static struct collector sticky = {
		.name = "sticky",
		.space = &cell_heap_space,
		.algorithm = &nonmoving_algorithm,
		.plan = &plan,
		.traits = {
			.pause_target = 20 * NS_PER_MS,
			.slack_percent = 100,
			.adapts = true,
			.planned_share = 0.9,
			.eden_rule = EDEN_FITS_PAUSE,
			.survivors = SURVIVORS_NONE,
			.has_eden_floor = true,
			.grows_on_demand = true,
			.marks_cheaply = true,
			.trusts_growth = true,
			.checks_small_heaps = true,
		},
		.collect = collect,
	};

	sticky.is_parallel = sticky.scavenges = !like || like->is_parallel;
	sticky.is_concurrent = !like || like->is_concurrent;
	return &sticky;
}
