// SPDX-License-Identifier: MIT
/* After HotSpot's Serial and Serial Old: one worker, and sizes in fixed proportions. */
#include "collector/collectors.h"
#include "cycle/moving.h"
#include "cycle/sizing.h"

/*
 * A young collection if that will do. A full one runs instead when the promotion to be expected
 * would not fit, and afterwards when promotion has failed.
 */
enum scope collect_generations(struct collection collection)
{
	if (collection.scope == SCOPE_YOUNG && !collection.wanted) {
		struct outlook outlook = sizing_outlook();

		if (!outlook.promotion_fits || outlook.needs_check)
			collection.cause = "Ergonomics";
		else if (pause_young(&collection))
			return SCOPE_YOUNG;
		else
			collection.cause = "Promotion Failure";
	}
	return pause_full(&collection);
}

const struct collector serial_collector = {
	.name = "serial",
	.title = "Serial",
	.space = &header_space,
	.algorithm = &moving_algorithm,
	.traits = { .slack_percent = 150 },
	.useful_hole = 256,
	.collect = collect_generations,
};
