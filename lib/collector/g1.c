// SPDX-License-Identifier: MIT
/*
 * After HotSpot's G1: concurrent marking finds the old regions with the most garbage, and the young
 * collections that follow evacuate as many of them as fit the pause target.
 */
#include "collector/collectors.h"
#include "concurrent/candidates.h"
#include "cycle/marking.h"
#include "cycle/moving.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "policy/compaction.h"
#include "space/old/old.h"

static size_t candidates; /* that the last cycle found */

static void cleanup(void)
{
	/* Where promotion fills the holes anyway, fewer regions are worth emptying. */
	size_t percent_full = old_take_recycled_bytes() > heap.region_size / 2 ? 50 : 75;

	PHASE("Reclaim Empty Regions", old_free_empty_regions());
	PHASE("Rank Regions",
	      candidates = candidates_choose(percent_full, policy_tolerable_garbage(&policy)));
}

static bool rebuild(void)
{
	return !candidates_best() || candidates_build_remembered_sets();
}

static const struct cycle_plan plan = {
	"Concurrent Mark Cycle",
	.steps[STEP_SCAN_ROOT_REGIONS] = { "Concurrent Scan Root Regions",
					   .work = step_scan_root_regions },
	.steps[STEP_MARK] = { "Concurrent Mark", .work = marker_trace },
	.steps[STEP_PRECLEAN] = { "Concurrent Preclean", .work = step_preclean },
	.steps[STEP_REMARK] = { "Pause Remark", .pause = step_remark,
				.is_timely = remark_is_timely },
	.steps[STEP_SELECT_REGIONS] = { "Pause Cleanup", .pause = cleanup },
	.steps[STEP_SWEEP] = { "Concurrent Sweep", .work = step_sweep },
	.steps[STEP_REMEMBER] = { "Concurrent Rebuild Remembered Sets", .work = rebuild },
};

static void choose_collection_set(void)
{
	struct collection_set set = policy_empty_set(&policy, sizing_measure(), candidates);
	size_t card_bytes = 0;

	while (candidates_best() &&
	       policy_extend_set(&policy, &set, candidates_best()->live, card_bytes))
		card_bytes = candidates_collect_best() * card_size();
	candidates_end_choice();
}

static void collect_young(struct collection collection)
{
	if (collection.scope == SCOPE_CYCLE && !cycle_step())
		cycle_abandon();
	collection.is_mixed = !cycle_step() && candidates_best();

	bool starts_cycle = !collection.is_mixed && cycle_is_due(&collection);

	pause_begin(PAUSE_YOUNG,
		    collection.is_mixed ? "Pause Young (Mixed)" :
		    starts_cycle	? "Pause Young (Concurrent Start)" :
					  "Pause Young (Normal)",
		    collection.cause);
	pause_harvest();
	if (collection.is_mixed)
		PHASE("Choose Collection Set", choose_collection_set());
	pause_collect_young(&collection);
	/* Survivor regions are scanned beside the program. */
	if (starts_cycle)
		start_marking(KIND(REGION_EDEN));
	pause_end();
	if (starts_cycle)
		cycle_begin();
}

static enum scope collect(struct collection collection)
{
	bool is_full = needs_full_collection(&collection);

	if (collection.is_for_allocation)
		collection.cause = is_full	     ? "G1 Compaction Pause" :
				   collection.wanted ? "G1 Humongous Allocation" :
						       "G1 Evacuation Pause";
	if (is_full)
		return pause_full(&collection);
	collect_young(collection);
	return collection.scope;
}

const struct collector g1_collector = {
	.name = "g1",
	.title = "G1",
	.space = &header_space,
	.algorithm = &moving_algorithm,
	.plan = &plan,
	.traits = {
		.pause_target = 20 * NS_PER_MS,
		.slack_percent = 30,
		.adapts = true,
		.planned_share = 0.6,
		.eden_rule = EDEN_FITS_PAUSE,
		.survivors = SURVIVORS_ELASTIC,
		.grows_on_demand = true,
		.throttle = THROTTLE_NEAR_CAPACITY,
	},
	.is_parallel = true,
	.is_concurrent = true,
	.reclaims_large = true,
	.large_name = "Humongous",
	.useful_hole = 32,
	.start = marker_init,
	.collect = collect,
};
