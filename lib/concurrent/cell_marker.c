// SPDX-License-Identifier: MIT
#include "concurrent/cell_marker.h"
#include "event/event.h"
#include "heap/cards.h"
#include "space/cells/revival.h"
#include "weak/references.h"

static void scan_if_reached(struct range cell, void *visitor)
{
	if (!cell_is_unreached(cell.start))
		binding->scan_cell(cell, visitor);
}

static void scan_client_cells(struct root_visitor *visitor)
{
	each_old_cell(cells.client_blocks, scan_if_reached, visitor);
}

static enum inferred_cells inferred_before_weak(bool covers_old)
{
	return references_exist(covers_old) ? INFERRED_WAIT : INFERRED_ARE_KEPT;
}

void cell_mark_young(cell_root_source *roots, bool roots_revive)
{
	static uint64_t since; /* the last pause that left the roots no young cell */
	struct root_visitor *visitor =
		cell_trace_start(true, OS_FOREVER, inferred_before_weak(false));

	visitor->since = since;
	if (!roots_revive)
		since = roots_epoch();
	if (binding->scan_cell)
		PHASE("Mark Procedures", scan_client_cells(visitor));
	if (roots_revive) {
		PHASE("Mark Young", cell_trace());
		cell_revival_begin(true);
	}
	PHASE("Scan Roots", roots(visitor, true));
	PHASE("Mark Young", cell_trace());
}

void cell_mark_roots(cell_root_source *roots)
{
	struct root_visitor *visitor = cell_trace_start(false, 0, INFERRED_ARE_LEFT);

	visitor->spares_callers = true;
	roots(visitor, false);
	/* A head start: they often hold a runtime's stacks. */
	scan_client_cells(visitor);
	cell_trace_stack();
}

static bool trace_white(void)
{
	struct range pages = { heap.base, page_address(READ_ONCE(cells.page_limit)) };

	return cell_trace() && !cards_any_queued(&cycle_cards, pages);
}

bool cell_mark_more(uint64_t deadline)
{
	cell_trace_start(false, deadline, INFERRED_ARE_LEFT);
	return trace_white();
}

bool cell_mark_rest(cell_root_source *roots, uint64_t deadline)
{
	struct root_visitor *visitor = cell_trace_start(
		false, deadline,
		deadline == OS_FOREVER ? INFERRED_ARE_MEASURED : inferred_before_weak(true));
	struct reachability trace = cell_reachability();

	scan_client_cells(visitor);
	roots(visitor, false);
	cards_take(&cycle_cards);
	if (!trace_white())
		return false;
	/* What soft references and ephemerons keep may be much, and can be left to the marker. */
	if (deadline != OS_FOREVER && references_keep_due(&trace) && !trace_white())
		return false;
	cell_trace_lift_deadline();
	return true;
}
