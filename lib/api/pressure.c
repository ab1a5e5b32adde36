// SPDX-License-Identifier: MIT
#include "api/pressure.h"
#include "api/finalizers.h"
#include "api/init.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "thread/world.h"

#include <pagegc/references.h>

#define EXTERNAL_SLACK (32 * MIB)

void pressure_note(struct pressure *pressure, size_t bytes, size_t slack)
{
	size_t low = READ_ONCE(pressure->low);

	/* Of several threads that pass the mark together, one collects. */
	if ((bytes >= low && bytes - low <= max_size(low / 2, slack)) ||
	    !__atomic_compare_exchange_n(&pressure->low, &low, bytes, false, __ATOMIC_RELAXED,
					 __ATOMIC_RELAXED) ||
	    bytes < low)
		return;
	/* The last cycle has been outrun if it is still under way. */
	cycle_catch_up();
	collect_now(SCOPE_CYCLE, pressure->cause);
	finalizers_poll();
}

void pgc_external_memory(ptrdiff_t change)
{
	static struct pressure pressure = { .cause = "External Memory" };
	static ptrdiff_t total;

	if (require_heap(__func__))
		return;

	ptrdiff_t bytes = __atomic_add_fetch(&total, change, __ATOMIC_RELAXED);

	if (change > 0 && world_attach())
		return;
	/* A larger heap is dearer to collect. */
	pressure_note(&pressure, bytes > 0 ? bytes : 0,
		      change > 0 ? max_size(READ_ONCE(policy.sizes.capacity) / 2, EXTERNAL_SLACK) :
				   SIZE_MAX);
	/* The program may allocate too little in the heap to take a cycle to its end. */
	if (change > 0) {
		cycle_poll();
		finalizers_poll();
	}
}
