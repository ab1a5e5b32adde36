// SPDX-License-Identifier: MIT
#include "cycle/pauses.h"
#include "base/options.h"
#include "cycle/adaptive.h"
#include "cycle/costs.h"
#include "cycle/cycle.h"
#include "cycle/pacing.h"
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
#include "trace/references.h"
#include "trace/tenure.h"
#include "verify/verify.h"

/* Roughly, for small pages. */
enum { RELEASED_BYTES_PER_NS = 16 };

static struct {
	enum pause_kind kind;
	uint64_t started_ns, last_rearming_ns;
	bool has_harvested, has_rearmed, has_verified;
} running;

struct heap_usage measure_usage(void)
{
	if (collector->measure_own_spaces)
		return collector->measure_own_spaces();

	size_t old = old_used(), eden_size = max_size(young.eden_size, young.eden_used);
	size_t old_size = max_size(sizing_old_size(), old), survivors = young.survivor_used;
	size_t survivor_size = max_size(young.survivor_size, survivors);
	size_t used = young.eden_used + survivors + old;
	size_t large = min_size(regions_bytes_of(LARGE_KINDS), old);
	struct heap_usage usage = {
		.used = used,
		.capacity = max_size(sizing.capacity, used),
		.space_count = 5,
		.spaces = {
			{ "Eden", SPACE_EDEN, young.eden_used, eden_size },
			{ "Survivor 0", SPACE_SURVIVOR_0, young.survivor_index ? 0 : survivors, survivor_size },
			{ "Survivor 1", SPACE_SURVIVOR_1, young.survivor_index ? survivors : 0, survivor_size },
			{ "Old", SPACE_OLD, old, old_size },
			{ "Metaspace", SPACE_META, metaspace_used(), align_up(metaspace_used(), OS_PAGE_SIZE) },
		},
	};

	if (collector->large_space) {
		usage.spaces[usage.space_count++] = usage.spaces[4];
		usage.spaces[3].used -= large;
		usage.spaces[3].capacity -= large;
		usage.spaces[4] =
			(struct space_usage){ collector->large_space, SPACE_OLD, large, large };
	}
	return usage;
}

static void empty_buffer(struct pgc_buffer *buffer)
{
	buffer->top = buffer->end = 0;
}

void pause_harvest(void)
{
	if (!running.has_harvested)
		PHASE("Harvest Cards", cards_harvest());
	running.has_harvested = true;
}

void pause_begin(enum pause_kind kind, const char *name, const char *cause)
{
	struct heap_usage before = measure_usage();
	bool is_alone =
		kind != PAUSE_FULL && collector->is_better_alone && collector->is_better_alone();

	running.started_ns = os_now_ns();
	running.kind = kind;
	running.has_harvested = running.has_rearmed = running.has_verified = false;
	event_pause_begin(kind, name, cause);
	event_world_stopped(world_stop(), &before);
	WRITE_ONCE(heap.is_paused, true);
	references_set_soft_lifetime(sizing_soft_lifetime_ms());
	workers_wake(is_alone ? 1 : workers_count(), true);
	event_workers(workers_awake());
	if (options.verify && !collector->measure_own_spaces) {
		pause_harvest();
		PHASE("Verify Before", verify_before());
		running.started_ns = os_now_ns();
	}
}

void pause_verify(void)
{
	if (options.verify && !collector->measure_own_spaces && !running.has_verified)
		PHASE("Verify After", verify_after());
	running.has_verified = true;
}

void pause_rearm(void)
{
	uint64_t started = os_now_ns();

	if (running.has_rearmed)
		return;
	/* Each flush of the TLB waits for every CPU that is running a thread of the process. */
	workers_dismiss();
	cards_end_pause();
	running.has_rearmed = true;
	running.last_rearming_ns = os_now_ns() - started;
}

void pause_end(void)
{
	pause_rearm();
	pause_verify();
	heap.collections++;
	WRITE_ONCE(heap.is_paused, false);

	struct heap_usage after = measure_usage();

	event_resuming(&after);
	world_resume();
	event_pause_end();
	workers_prefault();
	if (running.kind == PAUSE_FULL || !sizing.pause_target)
		regions_trim(false);
	else
		regions_trim_by(sizing.pause_target * RELEASED_BYTES_PER_NS);
}

root_source *pause_roots(void)
{
	return options.verify ? verify_roots : roots_scan;
}

static uint64_t pause_length(void)
{
	return os_now_ns() - running.started_ns;
}

bool pause_evacuate(bool is_mixed, size_t wanted)
{
	struct evacuation evacuation = { .is_mixed = is_mixed,
					 .tenuring_threshold = sizing.tenuring_threshold,
					 .eden_bytes = young.eden_used,
					 .survivor_bytes = young.survivor_used };

	world_each_buffer(empty_buffer);
	pause_harvest();
	PHASE("Scan Roots", evacuate_pin_roots(&evacuation, pause_roots()));
	PHASE("Evacuate", evacuate_reachable(&evacuation));
	evacuate_weak(&evacuation);
	PHASE("Free Regions", evacuate_finish(&evacuation));
	costs_learn(&evacuation, pause_length() - evacuation.elapsed_ns + running.last_rearming_ns);
	if (collector->adapts && options.adaptive)
		adapt_after_young(&evacuation, pause_length());
	sizing_after_young(&evacuation, wanted);
	return !evacuation.promotion_failed;
}

void pause_tenure_in_place(void)
{
	struct evacuation evacuation = { .eden_bytes = young.eden_used };

	world_each_buffer(empty_buffer);
	pause_harvest();
	PHASE("Tenure In Place", evacuation.promoted = tenure_in_place());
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

	cycle_abandon();
	pause_begin(PAUSE_FULL, "Pause Full", collection->cause);
	world_each_buffer(empty_buffer);
	old_forget_holes();
	if (collection->is_last_resort)
		references_set_soft_lifetime(0);

	struct range young_range = young_begin_collection();

	PHASE("Suspend Cards", cards_suspend());
	PHASE("Marking Phase",
	      compaction.moving = mark_heap(young_range, pause_roots()) && compacts);
	dormant_wake();
	PHASE("Summary Phase", compact_plan(&compaction));
	PHASE(compacts ? "Compaction Phase" : "Sweep Phase", compact_move());
	PHASE("Post Compact", compact_finish());
	if (compacts && (sizing_is_crowded_by_holes() ||
			 (compaction.thorough && lacks_regions_for(collection->wanted))))
		PHASE("Release Gaps", dormant_make());
	PHASE("Resume Cards", cards_resume());
	cards_end_scan(0, 0, 0);
	if (collector->adapts && options.adaptive)
		adapt_growth(compaction.thorough && !collection->is_for_allocation, pause_length());
	sizing_after_full(collection->wanted);
	pacing_after_full();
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
		if (!sizing_promotion_fits() || sizing_may_be_too_large())
			full.cause = "Ergonomics";
		else if (pause_young(collection->cause))
			return SCOPE_YOUNG;
		else
			full.cause = "Promotion Failure";
	}
	return pause_full(&full, true);
}
