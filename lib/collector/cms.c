// SPDX-License-Identifier: MIT
/* After HotSpot's ParNew and CMS: the old generation is marked and swept beside the program. */
#include "base/options.h"
#include "collector/collectors.h"
#include "concurrent/marker.h"
#include "cycle/moving_pauses.h"
#include "cycle/steps.h"
#include "cycle/throttle.h"
#include "policy/pacing.h"

/* It follows a young collection at once, so eden is all but empty. */
static void initial_mark(void)
{
	start_marking(YOUNG_KINDS);
}

static const struct cycle_plan plan = {
	"Concurrent Cycle",
	.steps[STEP_MARK_START] = { "Pause Initial Mark", .pause = initial_mark },
	.steps[STEP_MARK] = { "Concurrent Mark", .work = marker_trace },
	.steps[STEP_PRECLEAN] = { "Concurrent Preclean", .work = step_preclean },
	.steps[STEP_REMARK] = { "Pause Remark", .pause = step_remark,
				.is_timely = remark_is_timely },
	.steps[STEP_SWEEP] = { "Concurrent Sweep", .work = step_sweep },
};

static enum scope collect_all(struct collection full)
{
	static size_t fulls_without_compaction;
	/* Allocation ends with a thorough collection before it fails. */
	bool compacts = full.scope == SCOPE_THOROUGH ||
			(options.cms_compact &&
			 fulls_without_compaction >= options.cms_fulls_before_compaction);

	if (full.is_for_allocation && cycle_step())
		full.cause = "Concurrent Mode Failure";
	fulls_without_compaction = compacts ? 0 : fulls_without_compaction + 1;
	return pause_full(&full, compacts);
}

static enum scope collect(const struct collection *collection)
{
	if (needs_full_collection(collection))
		return collect_all(*collection);
	pause_begin(PAUSE_YOUNG, "Pause Young", collection->cause);
	note_promotion(pause_evacuate(false, collection->wanted));
	pause_end();
	if (!cycle_step() &&
	    (collection->scope == SCOPE_CYCLE || pacing_wants_cycle(collection->wanted)))
		cycle_begin();
	return collection->scope;
}

const struct collector cms_collector = {
	.name = "cms",
	.space = &header_space,
	.plan = &plan,
	.is_parallel = true,
	.is_concurrent = true,
	.adapts = true,
	.pause_target = 20 * NS_PER_MS,
	.planned_share = 0.6,
	.slack_percent = 30,
	.useful_hole = 32,
	.start = marker_init,
	.abandon_cycle = abandon_moving_cycle,
	.pace = throttle_near_capacity,
	.collect = collect,
};
