// SPDX-License-Identifier: MIT
#include "cycle/cell_pauses.h"
#include "base/options.h"
#include "cycle/cell_sizing.h"
#include "cycle/pauses.h"
#include "heap/cards.h"
#include "space/cell_cache.h"
#include "space/cell_revival.h"
#include "trace/cell_marker.h"
#include "verify/cell_verify.h"

enum { MAX_SPARING_PAUSES = 16 };

static struct {
	uint64_t started_ns;
	size_t cards_scanned, cards_with_pointers;
	bool roots_revive;
} running;

static size_t whitened_bytes;

/*
 * A running finalizer's stack must not make its object old. Stacks are not told apart, so all that
 * only roots hold is then traced again in the next pause, and that must not go on for ever.
 */
static bool must_roots_revive(void)
{
	static unsigned int in_a_row;
	bool is_wanted = cell_revival_has_expired() && cell_client->is_finalizing();

	in_a_row = is_wanted && in_a_row < MAX_SPARING_PAUSES ? in_a_row + 1 : 0;
	return in_a_row;
}

void cell_pause_begin(enum pause_kind kind, const char *name, const char *cause)
{
	cell_client->notify(STAGE_BEGIN);
	running = (typeof(running)){ .started_ns = os_now_ns() };
	pause_begin(kind, name, cause);
	cell_caches_retire();
	cell_revival_expire();
	running.roots_revive = must_roots_revive();
	cell_client->notify(STAGE_STOPPED);
	if (options.verify) {
		PHASE("Verify Before", cell_verify_before());
		running.started_ns = os_now_ns();
	}
	pause_harvest();
	cards_begin_scan();
}

/*
 * The barrier may forget the pause's stores. But a mark procedure need not push a pointer that it
 * copies, and the program may drop the original before the marker has come to it.
 */
static void note_stores_of_procedures(void)
{
	if (!cell_revival_note_stores() && cards.recording && cell_client_blocks_exist())
		ASSERT(pgc_barrier_harvest(heap.barrier, cards.changed, PGC_HARVEST_PAUSE) == 0);
}

void cell_pause_end(void)
{
	note_stores_of_procedures();
	if (options.verify)
		PHASE("Verify After", cell_verify_after());
	cards_end_scan(running.cards_scanned, running.cards_with_pointers, 0);
	/* First, or the barrier could forget that a callback has moved a pointer. */
	pause_rearm();
	cell_client->notify(STAGE_MARKED);
	pause_end();
	cell_client->notify(STAGE_RESUMED);
}

void cell_collect_young(void)
{
	size_t allocated = cell_space.young;

	cell_mark_young(running.roots_revive, &running.cards_scanned, &running.cards_with_pointers);
	PHASE("Weak Processing", cell_client->settle_weak(true));
	PHASE("Sweep Young", cell_sweep_young());
	cell_sizing_after_young(allocated, os_now_ns() - running.started_ns);
}

void cell_collect_whole(bool thorough)
{
	/* Only a young collection can tell what a running finalizer holds. */
	if (running.roots_revive)
		cell_collect_young();
	cell_start_marking();
	cell_finish_marking(OS_FOREVER, thorough);
}

void cell_start_marking(void)
{
	cell_sizing.put_off_finalizers = 0;
	bitmap_clear_range(cards.dirty, 0, cells.page_limit);
	/* An abandoned cycle has left its cards. */
	cards_stop_recording();
	cards_start_recording();
	PHASE("Clear Marks", cell_whiten());
	whitened_bytes = cell_space.used;
}

/*
 * Each slice begins with the cards that young pauses have changed, and a pause ends a slice. So
 * when one runs to its end, only what was written since the last pause is left.
 */
enum progress cell_step_mark(bool is_first_slice)
{
	(void)is_first_slice;
	return cell_mark_more(OS_FOREVER) ? STEP_DONE : STEP_UNFINISHED;
}

bool cell_finish_marking(uint64_t patience_ns, bool thorough)
{
	/* The roots and cards of the young collection are scanned again, however long one waits. */
	uint64_t now = os_now_ns(), unavoidable_ns = now - running.started_ns;
	uint64_t deadline =
		patience_ns == OS_FOREVER ? OS_FOREVER : now + unavoidable_ns + patience_ns;
	bool is_complete;

	PHASE("Finalize Marking", is_complete = cell_mark_rest(deadline));
	if (!is_complete)
		return false;
	PHASE("Weak Processing", cell_client->settle_weak(false));
	cards_stop_recording();

	size_t newcomers = left_of(cell_space.used, whitened_bytes);

	PHASE("Sweep", cell_sweep_white(thorough));
	cell_sizing_after_marking(left_of(cell_space.used, newcomers));
	return true;
}
