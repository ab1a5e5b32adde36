// SPDX-License-Identifier: MIT
#include "cycle/cell_young.h"
#include "concurrent/cell_marker.h"
#include "concurrent/rounds.h"
#include "cycle/nonmoving.h"
#include "cycle/sizing.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "space/cells/pages.h"
#include "space/cells/revival.h"
#include "space/cells/sweep.h"
#include "thread/workers.h"
#include "trace/evacuate.h"
#include "weak/finalizer_calls.h"
#include "weak/references.h"
#include "weak/weak.h"

/* Waking a helper takes about half as long. */
#define WORTH_SHARING_NS (150 * NS_PER_US)

enum { MAX_SPARING_PAUSES = 16 };

static bool roots_revive; /* in the running pause */
static struct cell_marking marking;

static struct {
	struct evacuation found;
	struct rounds rounds;
	size_t limit; /* for the new nursery */
	uint64_t since; /* the roots of this pause held only cells that it closed, or old ones */
	uint64_t fixed_ns; /* what one pause takes besides tracing */
	uint64_t ended_ns; /* if that was beside the program */
	uint64_t faults_before; /* it went on beside the program */
	unsigned int failed_tries, helps;
} running;

/*
 * A running finalizer's stack must not make its object old. Stacks are not told apart, so all that
 * only roots hold is then traced again in the next pause, and that must not go on for ever.
 */
static bool must_roots_revive(void)
{
	static unsigned int in_a_row;
	bool is_wanted = cell_revival_has_expired() && finalizers_are_running();

	in_a_row = is_wanted && in_a_row < MAX_SPARING_PAUSES ? in_a_row + 1 : 0;
	return in_a_row;
}

void cell_young_begin_pause(void)
{
	cell_caches_retire();
	cell_revival_expire();
	roots_revive = must_roots_revive();
}

bool cell_young_must_revive(void)
{
	return roots_revive;
}

/* Before heap-max. */
static size_t room_left(void)
{
	return left_of(cell_pages_allowed() + cell_space.listed, cell_pages.bytes);
}

static uint64_t faults_so_far(void)
{
	return pgc_barrier_read_counters(heap.barrier).faults;
}

/* Only the first scan of the cards tells what a single pause would have found. */
static bool count(bool is_complete)
{
	struct trace_counts counts = cell_trace_counts();

	if (!marking.mode.counts_repeats)
		counts = (struct trace_counts){ 0 };
	else if (!heap.is_paused)
		counts.elapsed_ns = counts.work_ns / workers_count();
	/* The first harvest has shown the faults of all the time before. */
	if (marking.mode.counts_repeats)
		running.faults_before = faults_so_far();
	trace_counts_add(&running.found.counts, &counts);
	running.found.counts.elapsed_ns += counts.elapsed_ns;
	marking.mode.counts_repeats &= !is_complete;
	marking.mode.was_interrupted |= !is_complete;
	return is_complete;
}

static bool trace_slice(void)
{
	return count(cell_mark_more(&marking));
}

static void end_marking(void)
{
	struct reachability trace = cell_reachability();
	bool may_keep_more = references_exist(false) || binding->process_weak;
	size_t unreached = may_keep_more ? cell_estimate_closed() : 0;

	cards_stop(&closed_cards);
	weak_process(&trace, false);
	if (unreached)
		running.found.kept_weakly = left_of(unreached, cell_estimate_closed());
	weak_settle();
	cards_end_scan(running.found.counts.cards_scanned, running.found.counts.cards_with_pointers,
		       0, running.found.counts.card_work_ns);
	cell_begin_young_sweep();
	cell_young_reset_limit();
	marking.since = running.since;
}

static void end(void)
{
	static uint64_t faults_at_last_end;
	struct evacuation *found = &running.found;

	found->promoted = found->copied_from[REGION_EDEN] = cell_space.closed;
	found->counts.busy_cards = found->counts.cards_with_pointers;
	/* Its own gray cells were on cards too. But it has watched all pages, so faults tell. */
	if (marking.mode.was_interrupted || running.rounds.last_ns)
		found->counts.busy_cards =
			min_size(found->counts.busy_cards, faults_so_far() - faults_at_last_end);
	faults_at_last_end = faults_so_far();
	WRITE_ONCE(cell_space.closed, 0);
	running.ended_ns = heap.is_paused ? 0 : os_now_ns();
	pause_learn_young(found, running.fixed_ns + found->counts.elapsed_ns);
	if (found->is_unmarked)
		return;

	/* Pages that are left open lengthen the pause, which may be what bounds eden. */
	bool is_long = (double)found->counts.elapsed_ns > policy.sizes.young_budget_ns / 2;

	barrier_spare_scans(heap.barrier, is_long);
	cell_pages.spares_scans = is_long && heap.is_paused;
}

enum step cell_young_begin(uint64_t ns, bool wants_to_tenure)
{
	/* A revived cell's mark procedure must not run for its merely being old. */
	bool tenures = wants_to_tenure && !cell_revival_has_expired();
	bool is_complete = false;

	running = (typeof(running)){
		.found = { .eden_bytes = young.eden_used,
			   .began_ns = os_now_ns(),
			   .is_unmarked = tenures },
		.rounds = { .reader = &closed_cards, .trace = trace_slice },
		.limit = min_size(policy.sizes.overlap, room_left() / 2 + 1),
	};
	marking.mode = (struct cell_trace_mode){ .only_young = true,
						 .is_first = true,
						 .counts_repeats = true,
						 .has_reached_all = tenures };
	marking.is_replaying = false;
	(ns ? pause_harvest : cards_share_remembered)();
	cell_close_nursery();
	if (tenures)
		PHASE("Tenure In Place", cell_keep_all_closed());
	cards_begin_scan(&closed_cards);
	if (ns)
		is_complete = count(cell_mark_rest(&marking, pause_scan_roots, ns, roots_revive));
	else
		PHASE("Scan Roots", cell_mark_roots(&marking, pause_scan_roots));
	running.since = marking.since;
	if (is_complete) {
		end_marking();
		PHASE("Sweep Young", is_complete = cell_work_for(cell_sweep_young, ns));
	} else {
		cards_start(&closed_cards);
	}
	running.found.burden_ns = pause_length();
	running.fixed_ns = left_of(running.found.burden_ns, running.found.counts.elapsed_ns);
	if (!is_complete)
		return cells.closed_are_dead ? STEP_YOUNG_SWEEP : STEP_YOUNG_MARK;
	end();
	return STEP_NONE;
}

bool cell_young_mark(void)
{
	return rounds_run(&running.rounds);
}

bool cell_young_remark(bool must_end)
{
	uint64_t ns = must_end ? OS_FOREVER :
				 policy_short_pause_ns(&policy, running.rounds.last_ns,
						       running.failed_tries);

	rounds_take_rest(&closed_cards);

	bool is_complete = count(cell_mark_rest(&marking, pause_scan_roots, ns, false));

	running.found.burden_ns += pause_length();
	running.failed_tries += !is_complete;
	if (!is_complete)
		return false;
	running.found.faults = faults_so_far() - running.faults_before;
	end_marking();
	return true;
}

bool cell_young_remark_is_brief(void)
{
	return running.rounds.last_ns < WORTH_SHARING_NS;
}

bool cell_young_sweep(void)
{
	return cell_sweep_in_slice(cell_sweep_young, end);
}

bool cell_young_is_due(void)
{
	if (READ_ONCE(young.eden_used) < READ_ONCE(running.limit))
		return false;
	return cards_are_recorded(&closed_cards) ||
	       cell_eden_growth() >= READ_ONCE(young.eden_size) || binding->wants_young() ||
	       (!cycle_step() && sizing_is_overdue());
}

bool cell_young_is_used_up(void)
{
	return young.eden_used >= young.eden_size / 8 * 7;
}

void cell_young_raise_limit(uint64_t helped_ns)
{
	running.found.burden_ns += helped_ns;
	WRITE_ONCE(running.limit,
		   max_size(running.limit,
			    young.eden_used +
				    policy_bytes_per_help(&policy, room_left(), running.helps++)));
}

void cell_young_reset_limit(void)
{
	WRITE_ONCE(running.limit, 0);
	running.helps = 0;
}

uint64_t cell_young_owed_to_cycle(void)
{
	uint64_t turn = max_size(running.found.counts.work_ns / 2, POLICY_HELP_NS);

	return running.ended_ns ? left_of(turn, os_now_ns() - running.ended_ns) : 0;
}

/* The cards that were queued are gone, so the verifier must find all remembered. */
void cell_young_abandon(void)
{
	cell_sweep_young(SIZE_MAX);
	cell_reopen_nursery();
	cards_stop(&closed_cards);
	cards_note_all(&young_cards);
}
