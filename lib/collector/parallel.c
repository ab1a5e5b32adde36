// SPDX-License-Identifier: MIT
/* After HotSpot's Parallel Scavenge and Parallel Old: all workers, and sizes that adapt. */
#include "collector/collectors.h"
#include "cycle/moving_pauses.h"

const struct collector parallel_collector = {
	.name = "parallel",
	.space = &header_space,
	.is_parallel = true,
	.adapts = true,
	.slack_percent = 150,
	.useful_hole = 256,
	.collect = collect_generations,
};
