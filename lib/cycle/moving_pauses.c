// SPDX-License-Identifier: MIT
#include "cycle/moving_pauses.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "policy/sizing.h"
#include "space/old/dormant.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/world.h"
#include "trace/compact.h"
#include "trace/mark.h"
#include "trace/tenure.h"
#include "weak/references.h"
#include "weak/weak.h"

static void empty_buffer(struct pgc_buffer *buffer)
{
	buffer->top = buffer->end = 0;
}

bool pause_evacuate(bool is_mixed, size_t wanted)
{
	struct evacuation evacuation = { .is_mixed = is_mixed,
					 .defers_inferred = references_exist(is_mixed),
					 .tenuring_threshold = sizing.tenuring_threshold,
					 .eden_bytes = young.eden_used,
					 .survivor_bytes = young.survivor_used };

	world_each_buffer(empty_buffer);
	pause_harvest();
	PHASE("Scan Roots", evacuate_pin_roots(&evacuation, pause_roots()));
	PHASE("Evacuate", evacuate_reachable(&evacuation));
	evacuate_weak(&evacuation, weak_process);
	PHASE("Free Regions", evacuate_finish(&evacuation));
	weak_settle();
	pause_learn_young(&evacuation, wanted);
	return !evacuation.promotion_failed;
}

void pause_tenure_in_place(void)
{
	struct evacuation evacuation = { .eden_bytes = young.eden_used };

	world_each_buffer(empty_buffer);
	pause_harvest();
	PHASE("Tenure In Place", evacuation.promoted = tenure_in_place());
	weak_settle();
	sizing_after_young(&evacuation, 0);
}

/* A region's first cell starts after some padding, so one of exactly their size does not fit. */
static bool lacks_regions_for(size_t cell_size)
{
	return cell_size && cell_size >= regions_available() << heap.region_shift;
}

enum scope pause_full(const struct collection *collection, bool compacts)
{
	struct compaction compaction = { .thorough = collection->scope == SCOPE_THOROUGH,
					 .eden_wanted = young.eden_size };

	pause_begin_full(collection);
	world_each_buffer(empty_buffer);
	old_forget_holes();

	struct range young_range = young_begin_collection();

	PHASE("Suspend Cards", cards_suspend());
	PHASE("Marking Phase",
	      compaction.moving = mark_heap(young_range, pause_roots(), weak_process) && compacts);
	dormant_wake();
	PHASE("Summary Phase", compact_plan(&compaction));
	weak_forward(compact_forward);
	PHASE(compacts ? "Compaction Phase" : "Sweep Phase", compact_move());
	PHASE("Post Compact", compact_finish());
	weak_settle();
	if (compacts && (sizing_is_crowded_by_holes() ||
			 (compaction.thorough && lacks_regions_for(collection->wanted))))
		PHASE("Release Gaps", dormant_make());
	PHASE("Resume Cards", cards_resume());
	cards_end_scan(0, 0, 0);
	old_sweeps_release_gaps(false);
	pause_learn_full(collection);
	pause_end();
	return compaction.thorough ? SCOPE_THOROUGH : SCOPE_FULL;
}

static bool pause_young(const char *cause)
{
	pause_begin(PAUSE_YOUNG, "Pause Young", cause);

	bool succeeded = pause_evacuate(false, 0);

	pause_end();
	return succeeded;
}

enum scope collect_generations(const struct collection *collection)
{
	struct collection full = *collection;

	if (collection->scope == SCOPE_YOUNG && !collection->wanted) {
		if (!sizing_promotion_fits((regions_available() << heap.region_shift) +
					   old_promotion_holes()) ||
		    sizing_may_be_too_large())
			full.cause = "Ergonomics";
		else if (pause_young(collection->cause))
			return SCOPE_YOUNG;
		else
			full.cause = "Promotion Failure";
	}
	return pause_full(&full, true);
}
