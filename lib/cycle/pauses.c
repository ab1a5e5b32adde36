// SPDX-License-Identifier: MIT
#include "cycle/pauses.h"
#include "base/options.h"
#include "cycle/adaptive.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/dormant.h"
#include "space/old.h"
#include "space/young.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/compact.h"
#include "trace/mark.h"
#include "verify/verify.h"

#define PHASE(name, work)                \
	do {                             \
		event_phase_begin(name); \
		work;                    \
		event_phase_end();       \
	} while (0)

static uint64_t pause_started_ns;

struct heap_usage measure_usage(void)
{
	size_t old = old_used(), eden_size = max_size(young.eden_size, young.eden_used);
	size_t old_size = max_size(sizing_old_size(), old), survivors = young.survivor_used;
	size_t survivor_size = max_size(young.survivor_size, survivors);
	size_t used = young.eden_used + survivors + old;

	return (struct heap_usage){
		.used = used,
		.capacity = max_size(sizing.capacity, used),
		.space_count = 5,
		.spaces = {
			{ "Eden", SPACE_EDEN, young.eden_used, eden_size },
			{ "Survivor 0", SPACE_SURVIVOR_0, young.survivor_index ? 0 : survivors, survivor_size },
			{ "Survivor 1", SPACE_SURVIVOR_1, young.survivor_index ? survivors : 0, survivor_size },
			{ "Old", SPACE_OLD, old, old_size },
			{ "Metaspace", SPACE_META, types_bytes(), align_up(types_bytes(), OS_PAGE_SIZE) },
		},
	};
}

static void empty_buffer(struct pgc_buffer *buffer)
{
	buffer->top = buffer->end = 0;
}

/* Returns the range of the young regions. */
static struct range pause_begin(enum pause_kind kind, const char *name, const char *cause)
{
	struct heap_usage before = measure_usage();

	pause_started_ns = os_now_ns();
	event_pause_begin(kind, name, cause);
	event_world_stopped(world_stop(), &before);
	workers_wake();
	event_workers(workers_count());
	world_each_buffer(empty_buffer);
	return young_begin_collection();
}

static void pause_end(void)
{
	if (options.verify)
		PHASE("Verify After", verify_after());
	workers_dismiss();
	heap.collections++;

	struct heap_usage after = measure_usage();

	event_resuming(&after);
	world_resume();
	event_pause_end();
	regions_trim(false);
}

/* Returns where the collection gets its roots. Cards have been harvested. */
static root_source *verify_if_asked(void)
{
	if (!options.verify)
		return roots_scan;
	PHASE("Verify Before", verify_before());
	return verify_roots;
}

/* Returns whether every survivor found room. */
static bool pause_young(const char *cause)
{
	struct evacuation evacuation = { .tenuring_threshold = sizing.tenuring_threshold,
					 .eden_bytes = young.eden_used,
					 .survivor_bytes = young.survivor_used };
	struct range young_range = pause_begin(PAUSE_YOUNG, "Pause Young", cause);

	PHASE("Harvest Cards", cards_harvest());

	root_source *roots = verify_if_asked();

	PHASE("Scan Roots", evacuate_pin_roots(&evacuation, young_range, roots));
	PHASE("Evacuate", evacuate_reachable(&evacuation));
	PHASE("Free Regions", evacuate_finish(&evacuation));
	if (collector->adapts && options.adaptive)
		adapt_after_young(&evacuation, os_now_ns() - pause_started_ns);
	sizing_after_young(&evacuation);
	pause_end();
	return !evacuation.promotion_failed;
}

static void pause_full(const struct collection *collection)
{
	struct compaction compaction = { .thorough = collection->scope == SCOPE_THOROUGH,
					 .eden_wanted = young.eden_size };
	struct range young_range = pause_begin(PAUSE_FULL, "Pause Full", collection->cause);

	old_forget_holes();
	if (options.verify)
		cards_harvest();

	root_source *roots = verify_if_asked();

	PHASE("Suspend Cards", cards_suspend());
	PHASE("Marking Phase", compaction.moving = mark_heap(young_range, roots));
	dormant_wake();
	PHASE("Summary Phase", compact_plan(&compaction));
	PHASE("Compaction Phase", compact_move());
	PHASE("Post Compact", compact_finish());
	if (compaction.thorough && collection->wanted > regions_available() << heap.region_shift)
		PHASE("Release Gaps", dormant_make());
	PHASE("Resume Cards", cards_resume());
	barrier_note_scan(heap.barrier, 0, 0);
	if (collector->adapts && options.adaptive)
		adapt_after_full(collection, os_now_ns() - pause_started_ns);
	sizing_after_full(collection->wanted);
	pause_end();
}

enum scope collect_generations(const struct collection *collection)
{
	struct collection full = *collection;

	if (collection->scope == SCOPE_YOUNG) {
		full.scope = SCOPE_FULL;
		if (!sizing_promotion_fits() || sizing_may_be_too_large())
			full.cause = "Ergonomics";
		else if (pause_young(collection->cause))
			return SCOPE_YOUNG;
		else
			full.cause = "Promotion Failure";
	}
	pause_full(&full);
	return full.scope;
}
