// SPDX-License-Identifier: MIT
/* After HotSpot's generational ZGC: short pauses, and all else beside the program. */
#include "collector/collectors.h"
#include "concurrent/recent.h"
#include "cycle/marking.h"
#include "cycle/moving.h"
#include "cycle/relocation.h"
#include "cycle/sizing.h"
#include "thread/mutator.h"
#include "trace/refine.h"
#include "trace/undo.h"

static void select_relocation_set(void)
{
	finish_marking();
	if (!marking_is_partial())
		PHASE("Select Relocation Set", relocation_select());
}

static const struct cycle_plan plan = {
	"Major Collection",
	.steps[STEP_CLEAR_MARKS] = { "Concurrent Clear Marks", .work = step_whiten },
	.steps[STEP_MARK_START] = { "Pause Mark Start", .pause = step_mark_start,
				    .is_timely = mark_start_is_timely },
	.steps[STEP_SCAN_ROOT_REGIONS] = { "Concurrent Mark Roots",
					   .work = step_scan_root_regions },
	.steps[STEP_MARK] = { "Concurrent Mark", .work = marker_trace },
	.steps[STEP_PRECLEAN] = { "Concurrent Preclean", .work = step_preclean },
	.steps[STEP_REMARK] = { "Pause Mark End", .pause = step_mark_end,
				.is_timely = mark_end_is_timely },
	.steps[STEP_MARK_FINALIZABLE] = { "Concurrent Mark Finalizable",
					  .work = weak_cycle_revive },
	.steps[STEP_CLEAR_REFERENCES] = { "Concurrent Process Non-Strong References",
					  .work = step_clear_references },
	.steps[STEP_REMOVE_DEAD] = { "Concurrent Remove Dead Objects", .work = step_remove_dead },
	.steps[STEP_SELECT_REGIONS] = { "Pause Select Relocation Set",
					.pause = select_relocation_set },
	.steps[STEP_SWEEP] = { "Concurrent Sweep", .work = step_sweep },
	.steps[STEP_REMEMBER] = { "Concurrent Build Remembered Sets", .work = step_remember },
	.steps[STEP_RELOCATE] = { "Concurrent Relocate", .work = step_relocate,
				  .is_timely = relocation_is_timely,
				  .prepare = relocation_prepare },
	.steps[STEP_RELOCATE_START] = { "Pause Relocate Start", .pause = step_relocate_start,
					.is_timely = relocate_start_is_timely },
	.steps[STEP_SWEEP_REMAINDER] = { "Concurrent Sweep Remainder", .work = step_sweep },
};

/* Re-arming outside a pause interrupts every other thread that is running. */
static bool defers_rearming(const struct collection *collection)
{
	return collection->is_for_allocation && !cycle_step() &&
	       !(active_mutators && active_mutators->next_active) &&
	       policy_has_brief_pause(&policy, sizing_measure());
}

static void collect_young(struct collection collection, bool may_defer)
{
	bool may_tenure = collection.is_for_allocation && !collection.wanted;

	collection.is_in_place = policy_tenures_in_place(&policy, may_tenure);
	if (may_tenure)
		collection.copying_ns = policy_copying_ns(&policy, sizing_measure());
	pause_begin(PAUSE_YOUNG, collection.is_in_place ? "Pause Young (In Place)" : "Pause Young",
		    collection.cause);
	pause_collect_young(&collection);
	barrier_spare_scans(heap.barrier, !sizing_outlook().prefers_scans);
	barrier_allow_deferring(heap.barrier, may_defer);
	pause_end();
	barrier_allow_deferring(heap.barrier, false);
}

static void begin_cycle(const struct collection *collection)
{
	enum cycle_extent extent =
		collection->is_for_allocation && !collection->wanted ?
			policy_choose_extent(&policy, sizing_measure(), recent_bytes()) :
			EXTENT_WHOLE;

	if (extent == EXTENT_NOT_YET)
		return;
	marking_set_partial(extent == EXTENT_RECENT);
	cycle_begin();
	if (marking_is_partial())
		event_note("gc,marking", "Marking only the %zuM that were tenured in place",
			   recent_bytes() / MIB);
}

static enum scope collect(struct collection collection)
{
	uint64_t refining_ns;
	bool has_kept_up = !refine_end(&refining_ns);

	policy_after_refining(&policy, refining_ns);
	/* Whoever asks for a cycle has waited for the last, but another may have begun since. */
	if (collection.scope == SCOPE_CYCLE && cycle_step() && marking_is_partial())
		cycle_abandon();
	relocation_make_room();
	/* A stalled thread asks for a cycle just when the heap looks too full for one. */
	if (collection.scope != SCOPE_CYCLE && needs_full_collection(&collection))
		return pause_full(&collection);
	collect_young(collection, has_kept_up && defers_rearming(&collection));
	if (cycle_is_due(&collection))
		begin_cycle(&collection);
	else if (cycle_step() && relocation_is_running() &&
		 policy_needs_cycle(&policy, sizing_measure(), collection.wanted))
		relocation_cut_short();
	if (!cycle_step())
		refine_begin();
	return collection.scope;
}

static int start(void)
{
	return relocation_open() ?: recent_open() ?: undo_open(policy_most_copying(&policy));
}

const struct collector z_collector = {
	.name = "z",
	.title = "The Z Garbage Collector",
	.dialect = DIALECT_G1,
	.space = &header_space,
	.algorithm = &moving_algorithm,
	.plan = &plan,
	.traits = {
		.pause_target = NS_PER_MS,
		.slack_percent = 150,
		.small_object = 256 * KIB,
		.medium_object = 4 * MIB,
		.adapts = true,
		.planned_share = 0.08,
		/* Waking a CPU for less gains nothing, and may take milliseconds under a host. */
		.worth_sharing_ns = 600 * NS_PER_US,
		.eden_rule = EDEN_FOR_LATENCY,
		.grows_on_demand = true,
		.prefaults_at_start = true,
		.tenures_in_place = true,
		.throttle = THROTTLE_NEAR_LIMIT,
	},
	.is_parallel = true,
	.is_concurrent = true,
	.reclaims_large = true,
	.large_name = "Large",
	.useful_hole = 64,
	.start = start,
	.collect = collect,
};
