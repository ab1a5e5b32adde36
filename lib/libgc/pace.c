// SPDX-License-Identifier: MIT
/* What libgc's programs add to the collector's own reasons for a collection. */
#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "libgc/internal.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"
#include "weak/cell_disclaim.h"
#include "weak/cell_tables.h"

#define MIN_EARLY_SIZE (256 * KIB)

enum {
	RECORD_WEIGHT = 256, /* a young pause marks so many bytes in the time that a record takes */
	MANY_FINALIZERS = 500,
	PUT_OFF_PATIENCE = 4, /* with less, cycles that each put some off would never rest */
	FIRST_PATIENCE = 16,
	MOST_PATIENCE = 1 << 16,
	SLACK_TIMES_DIVISOR = 450, /* in percent */
};

size_t new_finalizers, heap_floor;

/* As of the last marking. */
static struct {
	size_t allocated, finalizers, waiting;
} marked;

/* The next marking for finalizers comes after so many times marking_interval. */
static size_t patience = FIRST_PATIENCE;
static bool is_draining; /* ordered finalizers wait for it */

void apply_sizes(void)
{
	sizing_rebound(heap_floor, READ_ONCE(cell_pages.limit),
		       max_size(SLACK_TIMES_DIVISOR / max_size(GC_free_space_divisor, 1), 1));
}

/* Programs count on libgc's pace for their finalizers, which follows the live data. */
static size_t early_size(void)
{
	return max_size(READ_ONCE(policy.sizes.traced) / 2, MIN_EARLY_SIZE);
}

/*
 * Room that was promised puts off only the search for old objects that have died. libgc does not
 * wait for it to fill in incremental mode, nor once its table of finalizers is full.
 */
static size_t marking_interval(void)
{
	if (GC_is_incremental_mode() || READ_ONCE(is_draining))
		return early_size();
	return max_size(early_size(), READ_ONCE(heap_floor) / 2);
}

bool wants_young(void)
{
	size_t fresh = cell_eden_growth();

	return fresh + cell_tables_count_recent() * RECORD_WEIGHT >= READ_ONCE(young.eden_size) ||
	       (fresh >= early_size() && (READ_ONCE(new_finalizers) >= MANY_FINALIZERS ||
					  (!cycle_step() && wants_marking())));
}

static size_t allocated_since_marking(void)
{
	return left_of(READ_ONCE(cell_space.allocated), READ_ONCE(marked.allocated));
}

bool wants_marking(void)
{
	return (READ_ONCE(cell_finalizers.table.count) || cell_disclaimers_exist()) &&
	       allocated_since_marking() / READ_ONCE(patience) >= marking_interval();
}

bool awaits_finalizers(void)
{
	return READ_ONCE(new_finalizers) >= MANY_FINALIZERS / 10;
}

/* libgc would have collected after two thirds of the live data. */
void keep_chains_draining(void)
{
	if (READ_ONCE(is_draining) && allocated_since_marking() >= early_size() / 3 * 4)
		cycle_catch_up();
}

/*
 * Each marking finalizes one more link of a chain, so while chains drain they come at libgc's pace.
 * Otherwise they only look for old objects that have died, and get rarer each time.
 */
void process_and_pace(bool only_young)
{
	size_t waiting = cell_tables_process(only_young, !only_young && !cycle_step());

	new_finalizers = 0;
	/* Those in a cycle wait for ever, and their number stays the same. */
	WRITE_ONCE(is_draining,
		   only_young ? is_draining || waiting : waiting && waiting != marked.waiting);
	if (is_draining)
		WRITE_ONCE(patience, 1);
	else if (cell_finalizers.put_off >= MANY_FINALIZERS / 2)
		WRITE_ONCE(patience, PUT_OFF_PATIENCE);
	else if (!only_young)
		WRITE_ONCE(patience, min_size(4 * patience, MOST_PATIENCE));
	else if (cell_finalizers.table.count >= marked.finalizers + MANY_FINALIZERS)
		WRITE_ONCE(patience, min_size(patience, FIRST_PATIENCE));
	if (only_young)
		return;
	WRITE_ONCE(marked.allocated, cell_space.allocated);
	marked.finalizers = cell_finalizers.table.count;
	marked.waiting = waiting;
}
