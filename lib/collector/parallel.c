// SPDX-License-Identifier: MIT
/* After HotSpot's Parallel Scavenge and Parallel Old: all workers, and sizes that adapt. */
#include "collector/collectors.h"
#include "cycle/pauses.h"

const struct collector parallel_collector = {
	.name = "parallel",
	.is_parallel = true,
	.adapts = true,
	.slack_percent = 150,
	.useful_hole = 256,
	.collect = collect_generations,
};
