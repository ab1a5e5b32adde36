// SPDX-License-Identifier: MIT
/* After HotSpot's generational ZGC: short pauses, and all else beside the program. */
#include "base/options.h"
#include "collector/collectors.h"
#include "cycle/moving_pauses.h"
#include "cycle/relocation.h"
#include "cycle/steps.h"
#include "cycle/throttle.h"
#include "heap/cards.h"
#include "os/os.h"
#include "policy/costs.h"
#include "policy/pacing.h"
#include "policy/sizing.h"
#include "space/old/old.h"

/* If more of eden than this survives, copying it is not worth the time. */
#define LASTING_SHARE 0.6
/* A program may change its ways at any moment, and even an eden that survives whole must do. */
#define MOST_EDEN_BYTES_PER_NS 6

/*
 * Pauses that follow each other closely delay a request as one long pause would. So when stopping
 * and harvesting alone take more than this share of the time, pauses get longer and fewer.
 */
#define MOST_FIXED_SHARE 0.15
#define MOST_FAULT_SHARE 0.25
#define MOST_STRETCH 4

#define WORTH_SHARING_NS 600000

/* Only copying shows whether objects still last, so it comes after this many pauses without. */
enum { MOST_IN_PLACE = 8 };

static struct {
	bool is_planned;
	unsigned int in_a_row;
} in_place;

static void select_relocation_set(void)
{
	finish_marking();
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

/* Only while faults weigh on the program, and a scan of every page stays near the target. */
static bool should_scan_in_place_of_faults(void)
{
	size_t pages = (cards.tracked << cards.shift) / OS_PAGE_SIZE;

	return costs_fault_share() > MOST_FAULT_SHARE &&
	       pages * PAGE_SCAN_NS < sizing.pause_target / 4 * 5;
}

static void pause_young(const struct collection *collection)
{
	bool is_in_place =
		in_place.is_planned && collection->is_for_allocation && !collection->wanted;

	in_place.in_a_row = is_in_place ? in_place.in_a_row + 1 : 0;
	pause_begin(PAUSE_YOUNG, is_in_place ? "Pause Young (In Place)" : "Pause Young",
		    collection->cause);
	if (is_in_place)
		pause_tenure_in_place();
	else
		note_promotion(pause_evacuate(false, collection->wanted));
	barrier_spare_scans(heap.barrier, !should_scan_in_place_of_faults());
	pause_end();
}

static enum scope collect(const struct collection *collection)
{
	relocation_make_room();
	/* A stalled thread asks for a cycle just when the heap looks too full for one. */
	if (collection->scope != SCOPE_CYCLE && needs_full_collection(collection))
		return pause_full(collection, true);
	pause_young(collection);
	if (!cycle_step()) {
		if (collection->scope == SCOPE_CYCLE || pacing_wants_cycle(collection->wanted))
			cycle_begin();
	} else if (relocation_is_running() && pacing_needs_cycle(collection->wanted)) {
		relocation_cut_short();
	}
	return collection->scope;
}

/* Only copying fills holes, and keeps objects without pointers off the tracked pages. */
static bool should_tenure_in_place(void)
{
	return options.adaptive && !options.young_size && in_place.in_a_row < MOST_IN_PLACE &&
	       costs_eden_survival() > LASTING_SHARE && costs_pointer_free_share() < 0.25 &&
	       old_listed_holes() < 2 * heap.region_size + sizing_old_footprint() / 16 &&
	       sizing_free_bytes() > 4 * heap.region_size + sizing_last_stretch() / 2;
}

/* Decides how the next young pause will work, and returns the eden that suits it. */
static size_t plan_next_pause(void)
{
	double budget = costs_pause_budget();
	size_t most = sizing.pause_target * MOST_EDEN_BYTES_PER_NS;

	in_place.is_planned = should_tenure_in_place();
	/* Just under whole regions, since the last buffer may overshoot. */
	if (in_place.is_planned)
		return max_size(align_down(most, heap.region_size), heap.region_size) / 64 * 63;

	size_t wanted =
		should_scan_in_place_of_faults() ? most : costs_eden_to_amortize(MOST_FIXED_SHARE);

	return min_size(clamp_size(wanted, costs_eden_within(budget),
				   costs_eden_within(MOST_STRETCH * budget)),
			most);
}

/* Waking a CPU costs more than it gains for little work, and may take milliseconds under a host. */
static bool is_better_alone(void)
{
	return !options.workers && costs_of_evacuation() < WORTH_SHARING_NS;
}

const struct collector z_collector = {
	.name = "z",
	.space = &header_space,
	.plan = &plan,
	.is_parallel = true,
	.is_concurrent = true,
	.adapts = true,
	.stalls = true,
	.large_space = "Large",
	.small_object = 256 * KIB,
	.medium_object = 4 * MIB,
	.pause_target = NS_PER_MS,
	.planned_share = 0.4,
	.slack_percent = 150,
	.useful_hole = 64,
	.start = relocation_open,
	.eden_limit = plan_next_pause,
	.is_better_alone = is_better_alone,
	.abandon_cycle = abandon_moving_cycle,
	.pace = throttle_near_limit,
	.collect = collect,
};
