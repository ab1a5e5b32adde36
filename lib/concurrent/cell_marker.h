/* SPDX-License-Identifier: MIT */
/*
 * Marks cells: the young ones in a pause, and the white ones in a pause or beside the program.
 * Reaching a cell clears its bits, so what survives one collection is old from then on.
 *
 * Two invariants hold between pauses, for every word that cards cover:
 *
 *  1. If an old cell points to a young one, its card is remembered or yet to be harvested.
 *  2. If an old cell that is not white points to a white one, its card is queued, noted or yet
 *     to be harvested.
 *
 * A young pause leaves no young cell, which restores the first. It keeps the second, because all
 * that was stored in a survivor was stored since the pause before, so its cards are in this pause's
 * harvest, and that is noted for the marker too. The last pause of a marking follows a young
 * collection, and scans all such cards and all roots, so nothing reachable stays white.
 *
 * Cells that the program scans have no cards, as it may read any memory. They are scanned only in
 * pauses: every old one in a young collection, and every one that is not white in the last pause.
 * What it stores meanwhile is found by a second harvest, at the end of the pause.
 *
 * Cells that are kept only for finalizers are young once more: see space/cells/revival.h.
 *
 * A reference's referent is no slot, so a program that reads one during marking gets a white cell.
 * It then holds that in a root or stores it, like any pointer that moves behind the marker.
 *
 * Between slices the marker has no state but the tables: it turns its stacks into queued cards.
 */
#pragma once
#include "trace/cell_tracer.h"

/* The binding's scan_roots, or something that stands in for it. */
typedef bool cell_root_source(struct root_visitor *visitor, bool only_young);

/* All but cell_mark_more run in a pause that has harvested, and has retired the caches. */

/*
 * Reaches the young cells, from roots and the queued young_cards. With `roots_revive`,
 * what only roots lead to counts as revived.
 */
void cell_mark_young(cell_root_source *roots, bool roots_revive);

/* After cell_whiten: reaches the cells that roots hold, and leaves the rest for later. */
void cell_mark_roots(cell_root_source *roots);
/*
 * Traces from the queued cards. Returns false if it had to yield, or in a pause if os_now_ns has
 * passed the deadline.
 */
bool cell_mark_more(uint64_t deadline);
/* The same, from roots and noted cards too. If it returns true, weak processing comes next. */
bool cell_mark_rest(cell_root_source *roots, uint64_t deadline);
