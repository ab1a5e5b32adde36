// SPDX-License-Identifier: MIT
#include "cycle/steps.h"
#include "base/options.h"
#include "cycle/costs.h"
#include "cycle/pacing.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "heap/regions.h"
#include "space/sweep.h"
#include "space/young.h"
#include "thread/background.h"
#include "trace/marker.h"

enum { PRECLEAN_ROUNDS = 4, FEW_CARDS = 64, BEARABLE_PROMOTION_FAILURES = 2 };

static unsigned int promotion_failures; /* in a row */
static uint32_t precleaned_at; /* the value of heap.collections then */

void start_marking(unsigned int young_kinds)
{
	PHASE("Clear Marks", marker_begin());
	PHASE("Mark Roots", marker_shade_from_roots(pause_roots()));
	PHASE("Mark From Young", marker_shade_from_young(young_kinds));
}

enum progress step_scan_root_regions(bool is_first_slice)
{
	(void)is_first_slice;
	return marker_shade_from_survivors() ? STEP_DONE : STEP_UNFINISHED;
}

enum progress step_mark(bool is_first_slice)
{
	(void)is_first_slice;
	return marker_trace() ? STEP_DONE : STEP_UNFINISHED;
}

/* Rescans what has changed, for as long as that leaves clearly less to the next round. */
enum progress step_preclean(bool is_first_slice)
{
	static struct {
		enum { REFERENCES, CHANGES, TRACE } stage;
		size_t rounds, last_count;
		bool is_last;
	} preclean;
	bool can_harvest = pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_CONCURRENT;

	if (is_first_slice)
		preclean = (typeof(preclean)){ .last_count = SIZE_MAX };
	if (preclean.stage == REFERENCES) {
		if (!marker_shade_from_references(is_first_slice) || !marker_trace())
			return STEP_UNFINISHED;
		preclean.stage = CHANGES;
		if (can_harvest)
			return STEP_NEEDS_HARVEST;
	}
	if (preclean.stage == CHANGES) {
		size_t count = marker_take_changes();

		preclean.is_last = !can_harvest || ++preclean.rounds == PRECLEAN_ROUNDS ||
				   count <= FEW_CARDS || count > preclean.last_count / 4 * 3;
		preclean.last_count = count;
		preclean.stage = TRACE;
	}
	if (!marker_trace())
		return STEP_UNFINISHED;
	preclean.stage = CHANGES;
	WRITE_ONCE(precleaned_at, heap.collections);
	return preclean.is_last ? STEP_DONE : STEP_NEEDS_HARVEST;
}

/*
 * The remark collects the young generation too, so it may be better off after the next pause. It
 * waits for no second one: pinned objects, or a single big one, can keep eden from looking empty.
 */
bool remark_is_timely(void)
{
	return READ_ONCE(heap.collections) != READ_ONCE(precleaned_at) ||
	       READ_ONCE(young.eden_used) < READ_ONCE(young.eden_size) / 4 ||
	       costs_of_young() < costs_pause_budget() * 0.75;
}

/* The young collection leaves no dead young object, which could point to what is about to go. */
void step_remark(void)
{
	size_t live;

	note_promotion(pause_evacuate(false, 0));
	PHASE("Mark Roots", marker_shade_from_roots(pause_roots()));
	PHASE("Mark From Young", marker_shade_from_young(YOUNG_KINDS));
	marker_take_changes();
	PHASE("Finalize Marking", ASSERT(marker_trace()));
	marker_process_weak(pause_roots());
	PHASE("Remove Dead Objects", live = marker_finish());
	pacing_marking_ends(live);
}

enum progress step_sweep(bool is_first_slice)
{
	for (bool restart = is_first_slice; sweep_next_region(restart); restart = false)
		if (background_should_yield())
			return STEP_UNFINISHED;
	regions_trim(false);
	return STEP_DONE;
}

bool note_promotion(bool succeeded)
{
	if (!succeeded)
		event_note("gc", "To-space exhausted");
	promotion_failures = succeeded ? 0 : promotion_failures + 1;
	return succeeded;
}

bool needs_full_collection(const struct collection *collection)
{
	if (collection->scope > SCOPE_CYCLE)
		return true;
	/* The room may be there, and only not listed yet. */
	if (cycle_step() && cycle_step()->work == step_sweep &&
	    !sizing_has_reserve(collection->wanted + sizing_expected_promotion()))
		cycle_hurry_step();
	if (promotion_failures < BEARABLE_PROMOTION_FAILURES && sizing_has_reserve(0))
		return false;
	promotion_failures = 0;
	return true;
}
