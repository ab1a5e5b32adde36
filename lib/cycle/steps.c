// SPDX-License-Identifier: MIT
#include "cycle/steps.h"
#include "concurrent/candidates.h"
#include "concurrent/relocate.h"
#include "policy/sizing.h"
#include "event/event.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "thread/background.h"

enum { BEARABLE_PROMOTION_FAILURES = 2 };

static unsigned int promotion_failures; /* in a row */

bool step_sweep(void)
{
	if (!old_sweep_rest(cycle_is_first_slice()))
		return false;
	while (regions_trim_by(0))
		if (background_should_yield())
			return false;
	return true;
}

void note_promotion(bool succeeded)
{
	if (!succeeded)
		event_note("gc", "To-space exhausted");
	promotion_failures = succeeded ? 0 : promotion_failures + 1;
}

bool needs_full_collection(const struct collection *collection)
{
	if (collection->scope > SCOPE_CYCLE)
		return true;
	/* The room may be there, and only not listed yet. */
	if ((cycle_step() == STEP_SWEEP || cycle_step() == STEP_SWEEP_REMAINDER) &&
	    !sizing_has_reserve(collection->wanted + sizing_expected_promotion()))
		cycle_hurry_step();
	if (promotion_failures < BEARABLE_PROMOTION_FAILURES && sizing_has_reserve(0))
		return false;
	promotion_failures = 0;
	return true;
}

void abandon_moving_cycle(void)
{
	relocate_abandon();
	abandon_marking();
	candidates_abandon();
	old_abandon_sweep();
}
