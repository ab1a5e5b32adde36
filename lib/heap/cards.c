// SPDX-License-Identifier: MIT
#include "heap/cards.h"
#include "heap/regions.h"
#include "os/os.h"

#include <string.h>

struct cards cards;

static bool suspended;
static bool barrier_failed; /* every card then counts as dirty: slower, never wrong */

static size_t table_size(void)
{
	return bitmap_bytes(heap.reserved >> cards.shift);
}

bool cards_open(void)
{
	cards.shift = pgc_barrier_card_shift(heap.barrier);
	cards.remembered = os_map(table_size());
	cards.dirty = os_map(table_size());
	return cards.remembered && cards.dirty;
}

void cards_close(void)
{
	os_unmap(cards.remembered, table_size());
	os_unmap(cards.dirty, table_size());
	memset(&cards, 0, sizeof(cards));
}

/* Visits the tracked regions, adjacent ones together. */
static void each_tracked_range(void (*visit)(struct range range))
{
	struct range run = { 0 };

	for_each_region(region, OLD_KINDS) {
		struct range range = region_range(region);

		if (!region_is_tracked(region))
			continue;
		if (range.start != run.end) {
			if (run.end)
				visit(run);
			run.start = range.start;
		}
		run.end = range.end;
	}
	if (run.end)
		visit(run);
}

void cards_remember_range(struct range range)
{
	bitmap_set_range(cards.remembered, card_of(range.start), card_of(range.end - 1) + 1);
}

void cards_track(struct range range)
{
	if (!suspended && pgc_barrier_track(heap.barrier, (void *)range.start, range_size(range)))
		barrier_failed = true;
}

void cards_harvest(void)
{
	if (pgc_barrier_harvest(heap.barrier, cards.remembered, 0) != 0 || barrier_failed)
		each_tracked_range(cards_remember_range);
}

void cards_begin_scan(void)
{
	uint64_t *clear = cards.dirty;

	cards.dirty = cards.remembered;
	cards.remembered = clear;
}

static void untrack(struct range range)
{
	/* If this fails, the range merely costs more than it should. */
	pgc_barrier_untrack(heap.barrier, (void *)range.start, range_size(range));
	bitmap_clear_range(cards.remembered, card_of(range.start), card_of(range.end));
}

void cards_suspend(void)
{
	each_tracked_range(untrack);
	suspended = true;
}

static void clear_dirty(struct range range)
{
	bitmap_clear_range(cards.dirty, card_of(range.start), card_of(range.end));
}

void cards_resume(void)
{
	suspended = barrier_failed = false;
	each_tracked_range(cards_track);
	/* Only the collector has stored pointers since cards_suspend, so the result is of no use.
	 */
	pgc_barrier_harvest(heap.barrier, cards.dirty, PGC_HARVEST_REARM);
	each_tracked_range(clear_dirty);
}
