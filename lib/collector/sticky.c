// SPDX-License-Identifier: MIT
/*
 * Generational marking with sticky marks: a mark stays from one collection to the next, so old
 * means marked. Objects have no headers, and never move.
 */
#include "base/options.h"
#include "collector/collectors.h"
#include "concurrent/cell_marker.h"
#include "cycle/cell_young.h"
#include "cycle/nonmoving.h"
#include "cycle/sizing.h"
#include "os/os.h"
#include "trace/binding.h"

/* The heap is at its limit, where ending the cycle costs less than a full collection. */
static bool must_end_cycle;
/* The caller of the running pause cannot go on before the young collection has ended. */
static bool must_end_young;

/* For how long the program has yet to help the cycle, before the next young collection. */
static struct {
	bool is_known;
	uint64_t ns;
} debt;

/* For which a pause may whiten or sweep. */
static uint64_t time_for_tables(void)
{
	return must_end_cycle || binding->needs_whole_pauses ? OS_FOREVER :
							       policy_table_work_ns(&policy);
}

/* If the program has moved much behind the marker, that is left to another round beside it. */
static void remark(void)
{
	cycle_continue_at(cell_cycle_remark(must_end_cycle, time_for_tables()));
}

static void remark_young(void)
{
	if (!cell_young_remark(must_end_young))
		cycle_continue_at(STEP_YOUNG_MARK);
}

static bool always(void)
{
	return true;
}

static const struct cycle_plan plan = {
	"Concurrent Cycle",
	.steps[STEP_CLEAR_MARKS] = { "Concurrent Clear Marks", .work = cell_cycle_whiten },
	.steps[STEP_MARK_START] = { "Pause Mark Start", .pause = cell_cycle_mark_start,
				    .is_brief = always },
	.steps[STEP_MARK] = { "Concurrent Mark", .work = cell_cycle_mark },
	.steps[STEP_PRECLEAN] = { "Concurrent Preclean", .work = cell_cycle_preclean },
	.steps[STEP_REMARK] = { "Pause Remark", .pause = remark },
	.steps[STEP_SWEEP] = { "Concurrent Sweep", .work = cell_cycle_sweep },

	.steps[STEP_YOUNG_MARK] = { "Concurrent Mark Young", .work = cell_young_mark },
	.steps[STEP_YOUNG_REMARK] = { "Pause Remark Young", .pause = remark_young,
				      .is_brief = cell_young_remark_is_brief },
	.steps[STEP_YOUNG_SWEEP] = { "Concurrent Sweep Young", .work = cell_young_sweep },
};

static void go_on_young_at(enum step step)
{
	if (!step)
		return;
	cycle_begin_young();
	cycle_skip_to(step);
}

static uint64_t time_for_young(const struct collection *collection)
{
	uint64_t ns = collection->may_overlap ? policy_young_pause_ns(&policy, sizing_measure()) :
						OS_FOREVER;

	if (!ns)
		pause_next_alone();
	return ns;
}

/* Only if eden is used up, and no caller, limit or crowd of finalizers wants the dead. */
static bool tenures(const struct collection *collection)
{
	return policy_tenures_in_place(&policy, collection->is_for_allocation &&
							collection->may_overlap &&
							cell_young_is_used_up());
}

static void start_cycle(const struct collection *collection)
{
	uint64_t ns = time_for_young(collection);

	must_end_cycle = debt.is_known = false;
	pause_begin(PAUSE_YOUNG, "Pause Young (Concurrent Start)", collection->cause);

	enum step young_step = cell_young_begin(ns, tenures(collection));
	enum step step = cell_cycle_begin(young_step ? 0 : time_for_tables());

	pause_end();
	cycle_begin();
	cycle_skip_to(step);
	go_on_young_at(young_step);
}

static void collect_young(const struct collection *collection)
{
	uint64_t ns = time_for_young(collection);

	pause_begin(PAUSE_YOUNG, "Pause Young", collection->cause);

	enum step young_step = cell_young_begin(ns, tenures(collection));

	pause_end();
	go_on_young_at(young_step);
	debt.is_known = false;
}

/*
 * No thread is ever put to sleep. One that outruns the cycle helps it before each young collection,
 * in short stalls. Returns whether it has more to do, and may allocate a little first.
 */
static bool help_cycle(void)
{
	if (!debt.is_known)
		debt = (typeof(debt)){ true, sizing_outlook().is_past_plan ?
						     policy_assist_ns(&policy) :
						     cell_young_owed_to_cycle() };
	if (!debt.ns || cycle_is_held())
		return false;
	/* Between young collections that follow each other at once, no other thread comes to it. */
	if (!cycle_is_working()) {
		cycle_run_pause();
		return false;
	}

	uint64_t ns = min_size(debt.ns, POLICY_HELP_NS);

	cycle_help(ns);
	debt.ns -= ns;
	if (!debt.ns || !cycle_step())
		return false;
	cell_young_raise_limit(0);
	return true;
}

static void end_cycle_now(void)
{
	must_end_cycle = true;
	if (cycle_step() == STEP_CLEAR_MARKS)
		cycle_hurry_step();
	if (cycle_step() == STEP_SWEEP) {
		cycle_hurry_step();
		return;
	}
	cycle_skip_to(STEP_REMARK);
	cycle_run_pause();
}

/* The program has outrun the running young collection. Returns whether that has ended. */
static bool help_young(const struct collection *collection)
{
	uint64_t began = os_now_ns();

	if (!collection->may_overlap && cycle_young_step() != STEP_YOUNG_SWEEP) {
		must_end_young = true;
		cycle_skip_to(STEP_YOUNG_REMARK);
		cycle_run_pause();
		must_end_young = false;
	}
	if (cycle_young_step() == STEP_YOUNG_MARK && !cycle_is_held())
		cycle_help(POLICY_HELP_NS);

	uint64_t helped_ns = os_now_ns() - began;

	if (cycle_young_step() == STEP_YOUNG_REMARK && !cycle_is_held())
		cycle_run_pause();
	if (cycle_young_step() != STEP_YOUNG_SWEEP) {
		cell_young_raise_limit(helped_ns);
		return false;
	}
	if (collection->may_overlap && collection->is_for_allocation && !cell_young_is_due())
		return false;
	cycle_hurry_step();
	return true;
}

static enum scope collect(struct collection collection)
{
	bool is_asked_to_mark = collection.scope == SCOPE_CYCLE;
	bool is_at_limit = collection.is_for_allocation && !cell_young_is_due();

	if (collection.scope >= SCOPE_FULL)
		return pause_full(&collection);
	collection.may_overlap &= !is_at_limit;
	if (cycle_young_step() && !help_young(&collection))
		return collection.scope;
	if (cycle_step() && collection.may_overlap && help_cycle())
		return collection.scope;
	if (cycle_step()) {
		collect_young(&collection);
		if (is_at_limit && !cycle_is_held())
			end_cycle_now();
	} else if (!(binding->wants_marking() || cycle_is_due(&collection) ||
		     sizing_is_overdue())) {
		collect_young(&collection);
	} else if (collector->is_concurrent && !is_at_limit &&
		   (is_asked_to_mark || options.marking_trigger ||
		    !(sizing_outlook().is_tiny || cell_clients_dominate()))) {
		start_cycle(&collection);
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
		.dialect = DIALECT_G1,
		.space = &cell_heap_space,
		.algorithm = &nonmoving_algorithm,
		.plan = &plan,
		.traits = {
			.pause_target = 10 * NS_PER_MS,
			.slack_percent = 100,
			.adapts = true,
			.planned_share = 0.7,
			.eden_rule = EDEN_FITS_PAUSE,
			.survivors = SURVIVORS_NONE,
			.has_eden_floor = true,
			.overlaps_young = true,
			.grows_on_demand = true,
			.sweeps_before_sizing = true,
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
