// SPDX-License-Identifier: MIT
/* After HotSpot's Serial and Serial Old: one worker, and sizes in fixed proportions. */
#include "collector/collectors.h"
#include "cycle/moving_pauses.h"

const struct collector serial_collector = {
	.name = "serial",
	.space = &header_space,
	.slack_percent = 150,
	.useful_hole = 256,
	.collect = collect_generations,
};
