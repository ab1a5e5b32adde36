// SPDX-License-Identifier: MIT
#include "cycle/nonmoving.h"
#include "concurrent/cell_marker.h"
#include "concurrent/rounds.h"
#include "cycle/cell_young.h"
#include "cycle/sizing.h"
#include "space/cells/blocks.h"
#include "space/cells/revival.h"
#include "space/cells/sweep.h"
#include "space/cells/whiten.h"
#include "thread/background.h"
#include "weak/weak.h"

enum { MAX_PRECLEAN_ROUNDS = 3, STEPS_PER_CHECK = 4 };

static struct cell_marking marking;

static struct {
	unsigned int count; /* of the rounds that take what young pauses have harvested */
	uint32_t began_at; /* a value of heap.collections */
	struct rounds rounds; /* those that harvest */
	unsigned int failed_tries; /* of a pause that followed them */
} preclean;

bool cell_work_for(bool (*step)(size_t pages), uint64_t ns)
{
	if (ns == OS_FOREVER)
		return step(SIZE_MAX);
	for (uint64_t began = os_now_ns(), spent = 0; spent < ns; spent = os_now_ns() - began)
		if (step(STEPS_PER_CHECK * SWEEP_STEP_PAGES))
			return true;
	return false;
}

bool cell_sweep_in_slice(bool (*step)(size_t pages), void (*end)(void))
{
	bool is_done = false;

	while (!is_done && !background_should_yield() && background_lock_heap()) {
		is_done = step(SWEEP_STEP_PAGES);
		if (is_done)
			end();
		background_unlock_heap();
	}
	return is_done;
}

bool cell_cycle_trace(void)
{
	return cell_mark_more(&marking);
}

static void begin_whitening(void)
{
	cell_begin_whitening();
	marking.mode = (struct cell_trace_mode){ .skips_young = true, .is_first = true };
	marking.since = 0;
	marking.is_replaying = false;
	preclean = (typeof(preclean)){ .rounds = { .reader = &cycle_cards,
						   .trace = cell_cycle_trace } };
}

enum step cell_cycle_begin(uint64_t ns)
{
	bool is_white = false;

	begin_whitening();
	if (ns)
		PHASE("Clear Marks", is_white = cell_work_for(cell_whiten, ns));
	if (!is_white)
		return STEP_CLEAR_MARKS;
	cell_cycle_mark_start();
	return STEP_MARK;
}

bool cell_cycle_whiten(void)
{
	while (!background_should_yield())
		if (cell_whiten(SWEEP_STEP_PAGES))
			return true;
	return false;
}

void cell_cycle_mark_start(void)
{
	PHASE("Mark Roots", cell_mark_roots(&marking, pause_scan_roots));
}

/*
 * When nothing is queued, a round takes the cards that young collections have harvested. If no
 * pause comes before its end, only what was written since the last one is left.
 */
bool cell_cycle_mark(void)
{
	while (cell_cycle_trace()) {
		if (preclean.count == MAX_PRECLEAN_ROUNDS ||
		    (preclean.count && preclean.began_at == heap.collections)) {
			preclean.count = 0;
			return true;
		}
		cards_take(&cycle_cards);
		preclean.count++;
		preclean.began_at = heap.collections;
	}
	return false;
}

/* Where young collections are single pauses, the last pause begins with one instead. */
bool cell_cycle_preclean(void)
{
	if (marking.mode.skips_young) {
		if (READ_ONCE(policy.sizes.young_pause_ns) == OS_FOREVER)
			return true;
		if (!background_lock_heap())
			return false;
		cards_share_remembered();
		background_unlock_heap();
		marking.mode.skips_young = false;
	}
	return rounds_run(&preclean.rounds);
}

static void end_marking(bool thorough)
{
	struct reachability trace = cell_reachability();

	weak_process(&trace, true);
	weak_settle();
	cards_stop(&cycle_cards);
	cell_begin_white_sweep(thorough);
}

static void end_cycle(void)
{
	sizing_after_marking(left_of(cell_whitened_bytes(), cell_white_freed()),
			     sizing_old_footprint());
}

/* Queues the last cards, and returns for how long the pause may mark. */
static uint64_t begin_remark(bool must_end)
{
	if (!marking.mode.skips_young) {
		rounds_take_rest(&cycle_cards);
		return policy_short_pause_ns(&policy, preclean.rounds.last_ns,
					     preclean.failed_tries++);
	}
	cell_young_begin(OS_FOREVER, !must_end && !binding->awaits_finalizers() &&
					     policy_tenures_at_remark(&policy, sizing_measure()));
	cards_take(&cycle_cards);
	return policy_cell_remark_ns(&policy, pause_length());
}

enum step cell_cycle_remark(bool must_end, uint64_t sweeping_ns)
{
	uint64_t marking_ns = begin_remark(must_end);
	bool is_done;

	if (must_end)
		marking_ns = OS_FOREVER;
	PHASE("Finalize Marking",
	      is_done = cell_mark_rest(&marking, pause_scan_roots, marking_ns, false));
	if (!is_done)
		return STEP_MARK;
	end_marking(false);
	PHASE("Sweep", is_done = cell_work_for(cell_sweep_white, sweeping_ns));
	if (!is_done)
		return STEP_SWEEP;
	end_cycle();
	return STEP_COUNT;
}

bool cell_cycle_sweep(void)
{
	return cell_sweep_in_slice(cell_sweep_white, end_cycle);
}

static void collect_full(const struct collection *collection)
{
	/* Only a young collection can tell what a running finalizer holds. */
	if (cell_young_must_revive())
		cell_young_begin(OS_FOREVER, false);
	pause_harvest();
	cards_forget_remembered();
	cell_promote_all();
	cell_young_reset_limit();
	begin_whitening();
	PHASE("Clear Marks", cell_whiten(SIZE_MAX));
	PHASE("Marking Phase", cell_mark_rest(&marking, pause_scan_roots, OS_FOREVER, false));
	end_marking(collection->scope == SCOPE_THOROUGH || collection->is_for_allocation);
	PHASE("Sweep", cell_sweep_white(SIZE_MAX));
}

static void abandon_cycle(void)
{
	cell_sweep_white(SIZE_MAX);
	cell_unwhiten();
}

static void measure(struct measurements *now)
{
	now->procedures_ns = cell_clients_ns();
}

const struct algorithm nonmoving_algorithm = {
	.measure = measure,
	.collect_full = collect_full,
	.abandon_cycle = abandon_cycle,
	.abandon_young = cell_young_abandon,
	.begin_pause = cell_young_begin_pause,
	.end_pause = cell_revival_note_stores,
};
