// SPDX-License-Identifier: MIT
#include "cycle/marking.h"
#include "concurrent/white.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/background.h"
#include "trace/card_scan.h"
#include "trace/evacuate.h"
#include "weak/identities.h"
#include "weak/references.h"
#include "weak/samples.h"
#include "weak/weak.h"

/* For small objects, which cost the most. */
#define WALK_NS_PER_BYTE 0.15
#define RECENT_HARVEST_NS (3 * NS_PER_MS)
#define LEAST_SUSPECT_GROWTH (8 * MIB)

enum { PRECLEAN_ROUNDS = 4, FEW_CARDS = 64, TRIES_WITHOUT_HARVEST = 2 };

static size_t steady_cards; /* that the program dirties between two harvests */
static unsigned int failed_tries;
static bool is_partial, lacks_counts;
static size_t identities_left, samples_left, loaders_left;

/* Where no slice can be asked to yield, one call does all of a step's work. */
static void complete(bool (*work)(void))
{
	bool is_done = work();

	ASSERT(is_done);
}

static double cost_of_young_walk(void)
{
	return WALK_NS_PER_BYTE *
	       (double)(READ_ONCE(young.eden_used) + READ_ONCE(young.survivor_used));
}

void marking_set_partial(bool only_recent)
{
	is_partial = only_recent && !lacks_counts;
}

void marking_forget_counts(void)
{
	lacks_counts = true;
}

bool marking_is_partial(void)
{
	return is_partial;
}

bool step_whiten(void)
{
	if (cycle_is_first_slice())
		white_begin(is_partial);
	return white_paint();
}

bool mark_start_is_timely(void)
{
	return cost_of_young_walk() < policy.pause_budget / 2;
}

static void shade_first(unsigned int young_kinds)
{
	failed_tries = 0;
	identities_left = samples_left = loaders_left = SIZE_MAX;
	weak_cycle_begin();
	PHASE("Mark Roots", marker_shade_from_roots(pause_scan_all_roots, false));
	PHASE("Mark From Young", marker_shade_from_young(young_kinds));
}

void step_mark_start(void)
{
	shade_first(KIND(REGION_EDEN));
}

void start_marking(unsigned int young_kinds)
{
	PHASE("Clear Marks", white_begin(false); complete(white_paint));
	shade_first(young_kinds);
}

bool step_scan_root_regions(void)
{
	return marker_shade_from_survivors(cycle_is_first_slice());
}

/*
 * Returns false if it had to yield. The lock keeps allocating threads away from the barrier, and
 * from half-made regions. Unlike concurrent/rounds.h, it leaves the busy cards unwatched.
 */
static bool harvest(void)
{
	if (!background_lock_heap())
		return false;
	if (cards_are_concurrent())
		cards_harvest_early();
	background_unlock_heap();
	return true;
}

/*
 * Young pauses that follow each other closely harvest often enough, and re-arming beside the
 * program interrupts it for each chunk. After tries have failed, they evidently do not.
 */
static bool needs_harvest(void)
{
	return failed_tries >= TRIES_WITHOUT_HARVEST ||
	       os_now_ns() - policy.costs.last_ns > RECENT_HARVEST_NS;
}

/* Rescans what has changed, for as long as that leaves clearly less to the next round. */
bool step_preclean(void)
{
	static struct {
		size_t rounds, last_count;
		bool takes_changes, is_last;
	} preclean;

	if (cycle_is_first_slice())
		preclean =
			(typeof(preclean)){ .last_count = failed_tries ? steady_cards : SIZE_MAX };
	if (preclean.takes_changes) {
		if (needs_harvest() && !harvest())
			return false;

		size_t count = marker_take_changes();

		preclean.is_last = !cards_are_concurrent() ||
				   ++preclean.rounds == PRECLEAN_ROUNDS || count <= FEW_CARDS ||
				   count > preclean.last_count / 4 * 3;
		preclean.last_count = steady_cards = count;
	}

	bool has_traced = weak_cycle_trace();

	preclean.takes_changes = has_traced && !preclean.is_last;
	return has_traced && preclean.is_last;
}

/* The remark collects the young generation too, so it may be better off after the next pause. */
bool remark_is_timely(void)
{
	return READ_ONCE(young.eden_used) < READ_ONCE(young.eden_size) / 4 ||
	       sizing_next_pause().total < policy.pause_budget * 0.75;
}

/*
 * Most of what hidden pointers may hold merely lies near a live object, so it becomes finalizable.
 * It cannot stay so if marking goes on, since the program may then come to reach it plainly.
 */
static bool trace_hidden(void)
{
	marker_set_finalizable(references_exist(true));
	if (!marker_shade_hidden() || weak_cycle_trace())
		return true;
	marker_set_finalizable(false);
	white_forget_finalizable();
	return false;
}

/* Dead young objects count too, unless a collection removes them. Returns the changed cards. */
static size_t shade_from_sources(bool collects_young)
{
	pause_harvest();
	if (collects_young)
		pause_collect_young(NULL);
	PHASE("Mark Roots", marker_shade_from_roots(pause_scan_all_roots, true));
	PHASE("Mark From Young", marker_shade_from_young(YOUNG_KINDS));
	return marker_take_changes();
}

bool mark_end_is_timely(void)
{
	return sizing_next_pause().total < policy.pause_budget / 2 ||
	       (!references_exist(false) && cost_of_young_walk() < policy.pause_budget / 2);
}

/* If the time runs out, the cycle goes back to precleaning. */
static bool try_to_end_marking(bool collects_young, bool has_time_limit)
{
	uint64_t began = os_now_ns();
	size_t changed = shade_from_sources(collects_young);
	size_t rescanned = min_size(changed, 2 * steady_cards) * card_size();
	uint64_t now = os_now_ns();
	bool has_ended;

	if (has_time_limit)
		marker_set_deadline(
			now + policy_remark_ns(&policy, now - began, rescanned, failed_tries));
	PHASE("Finalize Marking", has_ended = weak_cycle_trace() && trace_hidden());
	if (has_ended) {
		weak_cycle_end_marking();
	} else {
		failed_tries++;
		cycle_continue_at(STEP_PRECLEAN);
	}
	marker_set_deadline(0);
	return has_ended;
}

void step_mark_end(void)
{
	/* A dead young reference must not reach its queue. */
	weak_settle();

	bool collects_young =
		references_exist(false) || sizing_next_pause().total < cost_of_young_walk();

	if (!try_to_end_marking(collects_young, true))
		return;
	/* With no time, it succeeds if there is nothing to revive. No getter then has to wait. */
	marker_set_deadline(1);
	weak_cycle_revive();
	marker_set_deadline(0);
}

static bool clear_references(size_t *pages_left)
{
	if (heap.stage != STAGE_CLEARS)
		return true;
	if (!weak_cycle_clear(pages_left) || !notes_drop_white(&identities, &identities_left) ||
	    !samples_drop_white(&samples_left))
		return false;
	white_begin_removal();
	return true;
}

/*
 * The next pause would have to scan each page on which a reference was cleared, so they are cleared
 * in batches, and their cards refined in between. A batch is at least half of the last refinement,
 * which keeps the work linear if the same pages come up again and again.
 */
bool step_clear_references(void)
{
	static size_t pages_left, refined_cards;
	static bool has_harvested;
	size_t batch = (size_t)(policy.pause_budget / 4 / PAGE_SCAN_NS) + 1;
	bool is_selective = pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_SELECTIVE;

	if (cycle_is_first_slice())
		pages_left = cards_are_concurrent() && is_selective ? batch : SIZE_MAX;
	if (!pages_left) {
		has_harvested = has_harvested || harvest();
		if (!has_harvested || !card_scan_refine(&refined_cards))
			return false;
		pages_left = max_size(batch, refined_cards * card_size() / OS_PAGE_SIZE / 2);
	}
	refined_cards = 0;
	has_harvested = false;
	return clear_references(&pages_left);
}

/* Types go last: a dead object's is needed for as long as its cards are scanned. */
bool step_remove_dead(void)
{
	if (!white_remove() || !weak_unload_removed(&loaders_left))
		return false;
	WRITE_ONCE(heap.stage, STAGE_IDLE);
	return true;
}

/*
 * A pinned object can stay young for ever, and a marking takes it to be alive. If only a false
 * hidden pointer holds it, it may head a dead chain, which trace/inferred.h can cut once it is old.
 */
static void watch_growth(size_t live)
{
	static size_t least;

	if (live > least + max_size(least / 2, LEAST_SUSPECT_GROWTH)) {
		evacuate_tenure_residents();
		least = live;
	}
	least = min_size(least, live);
}

void finish_marking(void)
{
	size_t live = regions_bytes_of(LARGE_KINDS), traced = live, whitened = 0;

	ASSERT(heap.stage == STAGE_IDLE);
	old_begin_sweep();
	for_each_region(region, KIND(REGION_OLD)) {
		live += region->live;
		traced += region->marked;
		whitened += region->was_whitened ? heap.region_size : 0;
	}
	/* It has not measured the live data. */
	if (is_partial) {
		policy_after_partial_marking(&policy, whitened,
					     traced - regions_bytes_of(LARGE_KINDS));
		return;
	}
	lacks_counts = false;
	watch_growth(live);
	sizing_after_marking(traced, live);
	old_sweeps_release_gaps(sizing_outlook().holds_idle_memory);
}

static bool process_references(void)
{
	size_t pages_left = SIZE_MAX;

	return weak_cycle_revive() && clear_references(&pages_left);
}

void step_remark(void)
{
	/* In a heap that is nearly full, a second try might come too late. */
	if (!try_to_end_marking(true,
				sizing_outlook().reserve > 2 * policy.sizes.expected_promotion))
		return;
	PHASE("Reference Processing", complete(process_references));
	PHASE("Remove Dead Objects", complete(white_remove));
	PHASE("Class Unloading", complete(step_remove_dead));
	finish_marking();
}

bool step_sweep(void)
{
	if (!old_sweep_rest(cycle_is_first_slice()))
		return false;
	while (regions_trim_by(0))
		if (background_should_yield())
			return false;
	return true;
}

void abandon_marking(void)
{
	if (heap.stage >= STAGE_REVIVES) {
		complete(process_references);
		complete(step_remove_dead);
	} else if (heap.stage != STAGE_IDLE) {
		marker_reset();
		weak_cycle_end_waits();
		white_abandon();
		marking_forget_counts();
		WRITE_ONCE(heap.stage, STAGE_IDLE);
	}
}
