// SPDX-License-Identifier: MIT
#include "trace/reachability.h"

size_t inferred_bytes;

struct listening {
	const struct reachability *trace;
	struct reach_listener *listener;
};

void slot_reachability_keep(uintptr_t slot)
{
	gray_push(gray_rejoin(), slot);
}

static force_inline struct reached visit_and_note(uintptr_t slot, enum slot_width width,
						  void *argument)
{
	const struct listening *listening = argument;
	uintptr_t before = slot_target(slot, width);
	struct reached reached = listening->trace->visit(slot, width, listening->trace->argument);

	/* An evacuation counts a large object as reached without returning it. */
	if (listening->listener && (reached.object || region_of(before)->is_reclaim_candidate))
		listening->listener->note(listening->listener,
					  reached.object && is_ambiguous(slot) ? reached.object :
										 before);
	return reached;
}

void slot_reachability_drain(const struct reachability *trace, struct reach_listener *listener)
{
	struct listening listening = { trace, listener };
	struct gray *gray = gray_rejoin();

	do
		trace_drain(gray, visit_and_note, &listening);
	while (gray_find_work(gray));
}
