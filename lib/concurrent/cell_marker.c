// SPDX-License-Identifier: MIT
#include "concurrent/cell_marker.h"
#include "event/event.h"
#include "space/cells/blocks.h"
#include "space/cells/revival.h"
#include "trace/cell_roots.h"
#include "weak/references.h"

/* Scanning such a cell takes about as long as marking so many bytes of others. */
enum { CLIENT_CELL_WEIGHT = 128 };

/* What those took in the last two young collections. A pause may have lost its CPU. */
static uint64_t client_ns[2];

static void scan_for_client(struct range cell, void *visitor)
{
	binding->scan_cell(cell, visitor);
}

/* One that becomes reached meanwhile is on the stack, and is scanned from there. */
static void scan_client_cells(const struct cell_marking *marking, struct root_visitor *visitor)
{
	bool only_young = marking->mode.only_young;
	uint64_t began = os_now_ns();
	size_t count = each_old_cell_except(only_young ? cells.closed : heap.white,
					    cells.client_blocks, scan_for_client, visitor);

	if (only_young) {
		client_ns[1] = client_ns[0];
		client_ns[0] = count ? os_now_ns() - began : 0;
	}
}

uint64_t cell_clients_ns(void)
{
	return min_size(client_ns[0], client_ns[1]);
}

bool cell_clients_dominate(void)
{
	return each_old_cell_except(NULL, cells.client_blocks, NULL, NULL) * CLIENT_CELL_WEIGHT >
	       cell_space_old();
}

static struct root_visitor *start(struct cell_marking *marking, enum inferred_cells inferred)
{
	marking->mode.inferred = inferred;

	struct root_visitor *visitor = cell_trace_start(marking->mode);

	marking->mode.is_first = false;
	visitor->since = marking->since;
	return visitor;
}

static enum inferred_cells inferred_before_weak(const struct cell_marking *marking)
{
	return references_exist(!marking->mode.only_young) ? INFERRED_WAIT : INFERRED_ARE_KEPT;
}

void cell_mark_roots(struct cell_marking *marking, cell_root_source *roots)
{
	struct root_visitor *visitor = start(marking, INFERRED_ARE_LEFT);

	/* What it leaves out comes again in the last pause, or with the replay. */
	visitor->spares_callers = true;
	visitor->leaves_cached = marking->is_replaying = !binding->needs_whole_pauses;
	roots(visitor, marking->mode.only_young);
	if (marking->is_replaying) {
		roots_replay_begin(&marking->replay, marking->since);
		marking->since = roots_epoch();
	}
	/* A head start: they often hold a runtime's stacks. */
	scan_client_cells(marking, visitor);
	cell_trace_allow(0);
	cell_trace_stack();
}

static bool trace(struct cell_marking *marking, struct root_visitor *visitor)
{
	while (marking->is_replaying && !cell_trace_must_stop()) {
		marking->is_replaying = !roots_replay(&marking->replay, visitor);
		cell_trace_stack();
	}
	return cell_trace() && !marking->is_replaying;
}

bool cell_mark_more(struct cell_marking *marking)
{
	return trace(marking, start(marking, inferred_before_weak(marking)));
}

static bool trace_inferred(uint64_t ns)
{
	uint64_t began = os_now_ns();

	if (!cell_roots_keep_waiting())
		return true;
	/* A search for dead chains has used up the time, and another try would search again. */
	if (os_now_ns() - began > ns / 2)
		cell_trace_allow(ns);
	return cell_trace();
}

bool cell_mark_rest(struct cell_marking *marking, cell_root_source *roots, uint64_t ns,
		    bool roots_revive)
{
	bool only_young = marking->mode.only_young, is_complete;
	struct root_visitor *visitor =
		start(marking, !only_young && ns == OS_FOREVER ? INFERRED_ARE_MEASURED :
								 inferred_before_weak(marking));
	struct reachability reachability = cell_reachability();
	const char *phase = only_young ? "Mark Young" : "Mark Old";

	if (binding->scan_cell)
		PHASE("Mark Procedures", scan_client_cells(marking, visitor));
	if (roots_revive) {
		PHASE(phase, cell_trace());
		cell_revival_begin(true);
	}
	/* A scan knows no deadline, but a replay does. */
	visitor->leaves_cached = ns != OS_FOREVER && !binding->needs_whole_pauses &&
				 !roots_revive && !marking->is_replaying &&
				 roots_have_backlog(marking->since);
	PHASE("Scan Roots", roots(visitor, only_young));
	if (visitor->leaves_cached) {
		roots_replay_begin(&marking->replay, marking->since);
		marking->is_replaying = true;
	}
	if (!binding->needs_whole_pauses || (only_young && !roots_revive))
		marking->since = roots_epoch();
	cell_trace_allow(ns);
	PHASE(phase, is_complete = trace(marking, visitor));
	if (is_complete && marking->mode.inferred == INFERRED_ARE_KEPT)
		is_complete = trace_inferred(ns);
	/* What soft references and ephemerons keep may be much, and can be left to the marker. */
	if (is_complete && ns != OS_FOREVER && references_keep_due(&reachability))
		is_complete = cell_trace();
	cell_trace_allow(OS_FOREVER);
	return is_complete;
}
