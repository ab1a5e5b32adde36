// SPDX-License-Identifier: MIT
/* After HotSpot's Parallel Scavenge and Parallel Old: all workers, and sizes that adapt. */
#include "collector/collectors.h"
#include "cycle/moving.h"

const struct collector parallel_collector = {
	.name = "parallel",
	.title = "Parallel",
	.space = &header_space,
	.algorithm = &moving_algorithm,
	.traits = { .slack_percent = 150, .adapts = true, .survivors = SURVIVORS_ELASTIC },
	.is_parallel = true,
	.useful_hole = 256,
	.collect = collect_generations,
};
