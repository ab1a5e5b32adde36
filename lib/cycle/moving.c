// SPDX-License-Identifier: MIT
#include "cycle/moving.h"
#include "concurrent/candidates.h"
#include "concurrent/recent.h"
#include "concurrent/relocate.h"
#include "cycle/marking.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/dormant.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/world.h"
#include "trace/compact.h"
#include "trace/evacuate.h"
#include "trace/mark.h"
#include "weak/references.h"
#include "weak/weak.h"

enum { BEARABLE_PROMOTION_FAILURES = 2 };

static unsigned int promotion_failures; /* in a row */

/*
 * The last pause that pinned from roots, or 0. A cached root that held a young object then counts
 * as changed since, by `wants_again`. Only a full collection makes an old object young.
 */
static uint64_t roots_pinned_in;

static bool scan_changed_roots(struct root_visitor *visitor)
{
	visitor->since = roots_pinned_in;
	return pause_scan_all_roots(visitor);
}

static void empty_buffer(struct pgc_buffer *buffer)
{
	buffer->top = buffer->end = 0;
}

static void evacuate(const struct collection *collection, struct evacuation *evacuation)
{
	struct copying_limit limit = { collection->copying_ns, policy_least_copying(&policy) };

	evacuation->is_mixed = collection->is_mixed;
	evacuation->defers_inferred = references_exist(collection->is_mixed);
	/* A cycle finds only old objects dead. */
	if (collection->scope != SCOPE_CYCLE)
		evacuation->tenuring_threshold = policy.sizes.tenuring_threshold;
	if (collection->is_mixed)
		roots_pinned_in = 0;
	PHASE("Scan Roots", evacuate_pin_roots(evacuation, scan_changed_roots));
	roots_pinned_in = roots_epoch();
	PHASE("Evacuate", evacuation->was_undone = !evacuate_reachable(evacuation, limit));
	if (evacuation->was_undone) {
		PHASE("Undo Evacuation", evacuate_undo());
		return;
	}
	evacuate_weak(evacuation, weak_process);
	PHASE("Free Regions", evacuate_finish(evacuation));
	promotion_failures = evacuation->promotion_failed ? promotion_failures + 1 : 0;
}

static void collect_young(const struct collection *collection, struct evacuation *found)
{
	world_each_buffer(empty_buffer);
	/* An evacuation uses up the remembered cards, so what one that is undone leaves is not
	 * recent. */
	if (collection->is_in_place)
		recent_add_young();
	else
		evacuate(collection, found);
	if (collection->is_in_place || found->was_undone)
		PHASE("Tenure In Place", found->promoted = tenure_in_place());
	weak_settle();
}

/* A region's first cell starts after some padding, so one of exactly their size does not fit. */
static bool lacks_regions_for(size_t cell_size)
{
	return cell_size && cell_size >= regions_available() << heap.region_shift;
}

static void collect_full(const struct collection *collection)
{
	bool compacts = !collection->only_sweeps;
	struct compaction compaction = { .thorough = collection->scope == SCOPE_THOROUGH,
					 .eden_wanted = young.eden_size };

	world_each_buffer(empty_buffer);
	roots_pinned_in = 0;
	recent_forget();
	marking_forget_counts();
	old_forget_holes();
	young_begin_collection();
	PHASE("Suspend Cards", cards_suspend());
	PHASE("Marking Phase",
	      compaction.moving = mark_heap(pause_scan_all_roots, weak_process) && compacts);
	dormant_wake();
	PHASE("Summary Phase", compact_plan(&compaction));
	weak_forward(compact_forward);
	PHASE(compacts ? "Compaction Phase" : "Sweep Phase", compact_move());
	PHASE("Post Compact", compact_finish());
	weak_settle();
	if (compacts && (sizing_outlook().is_crowded_by_holes ||
			 (compaction.thorough && lacks_regions_for(collection->wanted))))
		PHASE("Release Gaps", dormant_make());
	PHASE("Resume Cards", cards_resume());
	cards_end_scan(0, 0, 0, 0);
	old_sweeps_release_gaps(false);
}

static void abandon_cycle(void)
{
	relocate_abandon();
	abandon_marking();
	candidates_abandon();
	old_abandon_sweep();
}

static void measure(struct measurements *now)
{
	now->live = marked_live_bytes;
	now->promotion_holes = old_promotion_holes();
	now->medium_holes = old_medium_holes();
	now->listed_holes = old_listed_holes();
	now->has_candidates = candidates_best();
}

const struct algorithm moving_algorithm = {
	.collect_young = collect_young,
	.collect_full = collect_full,
	.abandon_cycle = abandon_cycle,
	.measure = measure,
};

bool needs_full_collection(const struct collection *collection)
{
	if (collection->scope > SCOPE_CYCLE)
		return true;
	/* The room may be there, and only not listed yet. */
	if ((cycle_step() == STEP_SWEEP || cycle_step() == STEP_SWEEP_REMAINDER) &&
	    sizing_outlook().reserve <= collection->wanted + policy.sizes.expected_promotion)
		cycle_hurry_step();
	if (promotion_failures < BEARABLE_PROMOTION_FAILURES && sizing_outlook().reserve)
		return false;
	promotion_failures = 0;
	return true;
}
