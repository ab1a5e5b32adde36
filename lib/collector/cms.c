// SPDX-License-Identifier: MIT
/* After HotSpot's ParNew and CMS: the old generation is marked and swept beside the program. */
#include "base/options.h"
#include "collector/collectors.h"
#include "cycle/marking.h"
#include "cycle/moving.h"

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
	full.only_sweeps = !compacts;
	return pause_full(&full);
}

static enum scope collect(struct collection collection)
{
	if (needs_full_collection(&collection))
		return collect_all(collection);
	pause_young(&collection);
	if (cycle_is_due(&collection))
		cycle_begin();
	return collection.scope;
}

const struct collector cms_collector = {
	.name = "cms",
	.title = "Concurrent Mark Sweep",
	.dialect = DIALECT_CMS,
	.space = &header_space,
	.algorithm = &moving_algorithm,
	.plan = &plan,
	.traits = {
		.pause_target = 20 * NS_PER_MS,
		.slack_percent = 30,
		.adapts = true,
		.planned_share = 0.6,
		.survivors = SURVIVORS_ELASTIC,
		.grows_on_demand = true,
		.throttle = THROTTLE_NEAR_CAPACITY,
	},
	.is_parallel = true,
	.is_concurrent = true,
	.useful_hole = 32,
	.start = marker_init,
	.collect = collect,
};
