// SPDX-License-Identifier: MIT
#include "trace/reachability.h"

size_t inferred_bytes;

struct listening {
	const struct slot_reachability *slots;
	struct reach_listener *listener;
};

static void keep(const struct reachability *trace, uintptr_t *word)
{
	gray_push(((const struct slot_reachability *)trace)->gray, (uintptr_t)word);
}

static force_inline struct reached visit_and_note(uintptr_t slot, void *argument)
{
	const struct listening *listening = argument;
	const struct slot_reachability *slots = listening->slots;
	uintptr_t before = address_of(*heap_word(slot));
	struct reached reached = slots->visit(slot, slots->state);

	/* An evacuation counts a large object as reached without returning it. */
	if (listening->listener && (reached.object || region_of(before)->is_reclaim_candidate))
		listening->listener->note(listening->listener, slots->moves || !reached.object ?
								       before :
								       reached.object);
	return reached;
}

static void drain(const struct reachability *trace, struct reach_listener *listener)
{
	struct listening listening = { (const struct slot_reachability *)trace, listener };

	/* Its stack is worker 0's, which reach_inferred may have used since. */
	gray_rejoin();
	do
		trace_drain(listening.slots->gray, visit_and_note, &listening);
	while (gray_find_work(listening.slots->gray));
}

const struct reachability *slot_reachability_begin(struct slot_reachability *slots)
{
	slots->trace.keep = keep;
	slots->trace.drain = drain;
	slots->gray = gray_begin(slots->wanted);
	return &slots->trace;
}
