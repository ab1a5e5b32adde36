// SPDX-License-Identifier: MIT
#include "cycle/nonmoving.h"
#include "concurrent/cell_marker.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "space/cells/revival.h"
#include "trace/evacuate.h"
#include "weak/finalizer_calls.h"
#include "weak/weak.h"

enum { MAX_SPARING_PAUSES = 16, MAX_PRECLEAN_ROUNDS = 3 };

static bool roots_revive; /* in the running pause */

static struct {
	size_t whitened_bytes;
	unsigned int rounds; /* of precleaning */
	uint32_t round_began_at; /* a value of heap.collections */
} marking;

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

static void begin_pause(void)
{
	cell_caches_retire();
	cell_revival_expire();
	roots_revive = must_roots_revive();
}

static void process_weak(void)
{
	struct reachability trace = cell_reachability();

	weak_process(&trace, trace.covers_old);
}

static void collect_young(const struct collection *collection, struct evacuation *found)
{
	size_t old = cell_space_old();

	(void)collection;
	cards_begin_scan(&young_cards);
	cell_mark_young(pause_scan_roots, roots_revive);

	struct trace_counts counts = cell_trace_counts();

	process_weak();
	PHASE("Sweep Young", cell_sweep_young());
	weak_settle();
	cards_end_scan(counts.cards_scanned, counts.cards_with_pointers, 0);
	found->promoted = found->copied_from[REGION_EDEN] = left_of(cell_space.used, old);
	found->counts = counts;
}

static void whiten(void)
{
	cards_start(&cycle_cards);
	PHASE("Clear Marks", cell_whiten());
	marking = (typeof(marking)){ .whitened_bytes = cell_space.used };
}

static void sweep(bool thorough)
{
	process_weak();
	cards_stop(&cycle_cards);
	PHASE("Sweep", cell_sweep_white(thorough));
	weak_settle();
}

static void collect_full(const struct collection *collection)
{
	/* Only a young collection can tell what a running finalizer holds. */
	if (roots_revive)
		pause_collect_young(NULL);
	pause_harvest();
	cards_forget_remembered();
	whiten();
	PHASE("Marking Phase", cell_mark_rest(pause_scan_roots, OS_FOREVER));
	sweep(collection->scope == SCOPE_THOROUGH || collection->is_for_allocation);
}

const struct algorithm nonmoving_algorithm = {
	.collect_young = collect_young,
	.collect_full = collect_full,
	.abandon_cycle = cell_unwhiten,
	.begin_pause = begin_pause,
	.end_pause = cell_revival_note_stores,
};

void cell_start_marking(void)
{
	whiten();
	PHASE("Mark Roots", cell_mark_roots(pause_scan_roots));
}

/*
 * When nothing is pending, a round of precleaning takes the cards that young pauses have changed.
 * If no pause comes before its end, only what was written since the last one is left.
 */
bool cell_mark_and_preclean(uint64_t deadline)
{
	while (cell_mark_more(deadline)) {
		if (marking.rounds == MAX_PRECLEAN_ROUNDS ||
		    (marking.rounds && marking.round_began_at == heap.collections)) {
			marking.rounds = 0;
			return true;
		}
		cards_take(&cycle_cards);
		marking.rounds++;
		marking.round_began_at = heap.collections;
	}
	return false;
}

bool cell_finish_marking(uint64_t deadline)
{
	bool is_complete;

	PHASE("Finalize Marking", is_complete = cell_mark_rest(pause_scan_roots, deadline));
	if (!is_complete)
		return false;

	size_t newcomers = left_of(cell_space.used, marking.whitened_bytes);

	sweep(false);
	sizing_after_marking(left_of(cell_space.used, newcomers), sizing_old_footprint());
	return true;
}
