// SPDX-License-Identifier: MIT
/* What libgc's programs add to the collector's own reasons for a collection. */
#include "base/options.h"
#include "libgc/internal.h"
#include "policy/sizing.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"

#define MIN_EARLY_SIZE (256 * KIB)

enum {
	RECORD_WEIGHT = 256, /* a young pause marks so many bytes in the time that a record takes */
	MANY_FINALIZERS = 500,
	SLACK_TIMES_DIVISOR = 500, /* in percent */
};

struct weak_work weak_work;
size_t heap_floor;
static size_t allocated_at_marking;

void apply_sizes(void)
{
	sizing_change(heap_floor, READ_ONCE(cell_pages.limit),
		      max_size(SLACK_TIMES_DIVISOR / max_size(GC_free_space_divisor, 1), 1));
}

/*
 * Finalizers release what is scarcer than memory, such as descriptors. Programs count on libgc's
 * pace for them, which follows the size of the heap.
 */
static size_t early_size(void)
{
	return max_size(max_size(sizing_traced(), READ_ONCE(heap_floor)) / 2,
			max_size(MIN_EARLY_SIZE, options.young_size));
}

bool wants_young(void)
{
	size_t fresh = READ_ONCE(young.eden_used);

	return fresh + READ_ONCE(weak_work.new_records) * RECORD_WEIGHT >=
		       READ_ONCE(young.eden_size) ||
	       (READ_ONCE(weak_work.new_finalizers) >= MANY_FINALIZERS && fresh >= early_size());
}

bool wants_marking(void)
{
	return weak_work.put_off_finalizers >= MANY_FINALIZERS / 2 &&
	       cell_space.allocated - allocated_at_marking >= early_size();
}

void pace_after_trace(bool only_young)
{
	weak_work.new_records = weak_work.new_finalizers = 0;
	if (only_young)
		return;
	weak_work.put_off_finalizers = 0;
	allocated_at_marking = cell_space.allocated;
}
