/* SPDX-License-Identifier: MIT */
/*
 * Marks cells, in pauses or beside the program: the closed ones for a young collection, and the
 * white ones for a cycle. Reaching a cell clears its bits, so what survives one collection is old.
 *
 * Three invariants hold between pauses and slices, for every word that cards cover. A card is
 * pending for a reader if it is queued, noted or yet to be harvested.
 *
 *  1. If an old cell points to a young one, its card is pending for young_cards.
 *  2. If an old or young cell points to a closed one, its card is pending for closed_cards.
 *  3. If an old cell that is not white points to a white one, its card is pending for cycle_cards.
 *
 * Closing the nursery leaves no young cell, and hands the cards of the first to the second. All
 * that points to a later cell is stored later, and each harvest is remembered, whoever else scans
 * it. The last pause of a marking scans its pending cards and the roots, so it leaves nothing
 * reachable closed, or white.
 *
 * A survivor keeps the third, because all that was stored in it was stored while it was young. So
 * its cards were remembered or yet to be harvested when it was closed, and are then noted for the
 * cycle, which stands still until the young collection has ended. A cycle's last pause must also
 * see to the young cells. Either it collects them first, or the marker covers them: it takes on the
 * remembered cards, and from then on keeps the third invariant for young cells too.
 *
 * A nursery may also survive whole and unmarked. With no closed cell the second holds, so the cards
 * of closed_cards are not read. The other readers have had them, as for any survivor.
 *
 * Cells that the program scans have no cards, as it may read any memory. They are scanned only in
 * pauses: every old one in a young collection, and every one that is not white in the last pause.
 * What it stores meanwhile is found by a second harvest, at the end of the pause.
 *
 * Cells that are kept only for finalizers are young once more: see space/cells/revival.h.
 *
 * A reference's referent is no slot, so a program that reads one during marking gets an unreached
 * cell. It then holds that in a root or stores it, like any pointer that moves behind the marker.
 *
 * Between slices the marker has no state but the tables: it turns its stacks into queued cards.
 */
#pragma once
#include "roots/cache.h"
#include "trace/cell_tracer.h"

/* The binding's scan_roots, or something that stands in for it. */
typedef bool cell_root_source(struct root_visitor *visitor, bool only_young);

struct cell_marking {
	struct cell_trace_mode mode;
	/* What the roots held in this pause, and still do, is reached or comes with the replay. */
	uint64_t since;
	bool is_replaying;
	struct root_replay replay;
};

/*
 * In a pause: reaches the cells that some roots hold, and leaves the rest for later. Both calls
 * that take roots need the caches retired.
 */
void cell_mark_roots(struct cell_marking *marking, cell_root_source *roots);
/* In a slice, or a pause. Returns false if it had to yield. */
bool cell_mark_more(struct cell_marking *marking);
/*
 * The same from the roots too, in a pause that has queued all pending cards. The time counts from
 * the end of the roots. If it returns true, weak processing comes next. With `roots_revive`, what
 * only roots lead to counts as revived.
 */
bool cell_mark_rest(struct cell_marking *marking, cell_root_source *roots, uint64_t ns,
		    bool roots_revive);

/*
 * Under the heap lock: whether much of a marking would be in cells that the program scans. The last
 * pause of a cycle scans those twice, and would then be longer than one that marks everything.
 */
bool cell_clients_dominate(void);
/* What the old ones add to a young pause. */
uint64_t cell_clients_ns(void);
