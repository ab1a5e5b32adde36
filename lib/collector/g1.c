// SPDX-License-Identifier: MIT
/*
 * After HotSpot's G1: concurrent marking finds the old regions with the most garbage, and the young
 * collections that follow evacuate as many of them as fit the pause target.
 */
#include "collector/collectors.h"
#include "concurrent/marker.h"
#include "cycle/moving_pauses.h"
#include "cycle/steps.h"
#include "cycle/throttle.h"
#include "policy/costs.h"
#include "policy/pacing.h"
#include "policy/sizing.h"
#include "space/old/old.h"
#include "concurrent/candidates.h"

/* As G1HeapWastePercent and G1MixedGCCountTarget. */
enum { WASTE_PERCENT = 5, MIXED_COUNT_TARGET = 8 };

static size_t least_per_mixed; /* regions, when the heap has no time for fewer */

static void cleanup(void)
{
	/* Where promotion fills the holes anyway, fewer regions are worth emptying. */
	size_t percent_full = old_take_recycled_bytes() > heap.region_size / 2 ? 50 : 75;
	size_t count;

	PHASE("Reclaim Empty Regions", old_free_empty_regions());
	PHASE("Rank Regions",
	      count = candidates_choose(percent_full, sizing.capacity / 100 * WASTE_PERCENT));
	least_per_mixed = count / MIXED_COUNT_TARGET + 1;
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
	double budget = costs_pause_budget() - costs_of_young(), on_cards = 0, on_copying = 0;
	size_t room = sizing_room_for_copies();
	size_t least = sizing_has_reserve(sizing.max / 4) ? 1 : least_per_mixed;

	for (size_t taken = 0; candidates_best(); taken++) {
		size_t live = candidates_best()->live;

		on_copying += costs_of_copying(live);
		/* A pause may have to scan most cards, and must then copy enough to pay. */
		if (taken && (live > room || (taken >= least && on_copying > on_cards &&
					      on_copying + on_cards > budget)))
			break;
		room = left_of(room, live);
		on_cards += costs_of_cards(candidates_collect_best());
	}
	candidates_end_choice();
}

static void pause_young(const struct collection *collection, const char *cause)
{
	bool is_idle = !cycle_step();

	if (collection->scope == SCOPE_CYCLE && is_idle)
		cycle_abandon();

	bool is_mixed = is_idle && candidates_best();
	bool starts_cycle =
		is_idle && !is_mixed &&
		(collection->scope == SCOPE_CYCLE || pacing_wants_cycle(collection->wanted));

	pause_begin(PAUSE_YOUNG,
		    is_mixed	 ? "Pause Young (Mixed)" :
		    starts_cycle ? "Pause Young (Concurrent Start)" :
				   "Pause Young (Normal)",
		    cause);
	pause_harvest();
	if (is_mixed)
		PHASE("Choose Collection Set", choose_collection_set());
	note_promotion(pause_evacuate(is_mixed, collection->wanted));
	if (is_mixed)
		candidates_end_collection();
	/* Survivor regions are scanned beside the program. */
	if (starts_cycle)
		start_marking(KIND(REGION_EDEN));
	pause_end();
	if (starts_cycle)
		cycle_begin();
}

static enum scope collect(const struct collection *collection)
{
	struct collection full = *collection;

	if (!needs_full_collection(collection)) {
		pause_young(collection, !collection->is_for_allocation ? collection->cause :
					collection->wanted	       ? "G1 Humongous Allocation" :
									 "G1 Evacuation Pause");
		return collection->scope;
	}
	if (full.is_for_allocation)
		full.cause = "G1 Compaction Pause";
	return pause_full(&full, true);
}

/* While there are candidates, most of a pause is theirs. */
static size_t eden_limit(void)
{
	return costs_eden_within(costs_pause_budget() / (candidates_best() ? 3 : 1));
}

const struct collector g1_collector = {
	.name = "g1",
	.space = &header_space,
	.plan = &plan,
	.is_parallel = true,
	.is_concurrent = true,
	.adapts = true,
	.large_space = "Humongous",
	.pause_target = 20 * NS_PER_MS,
	.planned_share = 0.6,
	.slack_percent = 30,
	.useful_hole = 32,
	.eden_limit = eden_limit,
	.start = marker_init,
	.abandon_cycle = abandon_moving_cycle,
	.pace = throttle_near_capacity,
	.collect = collect,
};
