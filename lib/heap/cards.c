// SPDX-License-Identifier: MIT
#include "heap/cards.h"
#include "heap/regions.h"

#include <string.h>

/* These cost less than lifting a watch and restoring it. */
enum { FEW_FAULTS = 8 };

struct cards cards;

static uint64_t **const tables[] = { &cards.remembered, &cards.dirty, &cards.seen, &cards.changed,
				     &cards.pending };

static bool suspended, harvested_early;
/* So many cards get young pointers that a new page, too, is expected to cost more if watched. */
static bool mostly_busy;

static struct {
	bool is_new;
	size_t cards, with_pointers;
} last_scan;

bool cards_open(void)
{
	cards.shift = pgc_barrier_card_shift(heap.barrier);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		*tables[i] = heap_table_open(1, (size_t)1 << cards.shift);
		if (!*tables[i])
			return false;
	}
	return true;
}

void cards_close(void)
{
	memset(&cards, 0, sizeof(cards));
}

/* The next run of adjacent tracked regions after `previous`; empty if there is none. */
static struct range next_tracked(struct range previous)
{
	struct range run = { 0 };

	for (struct region *region = region_next(region_of(previous.end), OLD_KINDS); region;
	     region = region_next(region + 1, OLD_KINDS)) {
		if (run.end && region_range(region).start != run.end)
			break;
		if (!region_is_tracked(region))
			continue;
		run.start = run.end ? run.start : region_range(region).start;
		run.end = region_range(region).end;
	}
	return run;
}

#define for_each_tracked(run)                                                            \
	for (struct range run = next_tracked((struct range){ 0, heap.base }); (run).end; \
	     (run) = next_tracked(run))

static void clear(uint64_t *table, struct range range)
{
	bitmap_clear_range(table, card_of(range.start), card_of(range.end));
}

void cards_note_store(uintptr_t slot)
{
	if (suspended || !region_is_tracked(region_of(slot)))
		return;
	card_remember(slot);
	cards_note_arrival((struct range){ slot, slot + sizeof(void *) });
}

void cards_track(struct range range)
{
	if (suspended)
		return;
	ASSERT(pgc_barrier_track(heap.barrier, (void *)range.start, range_size(range)) == 0);
	/* A barrier leaves the pages unwatched that will be scanned anyway. */
	if (mostly_busy)
		cards_set(cards.remembered, range);
}

void cards_untrack(struct range range)
{
	if (suspended)
		return;
	ASSERT(pgc_barrier_untrack(heap.barrier, (void *)range.start, range_size(range)) == 0);
	clear(cards.remembered, range);
	if (harvested_early)
		clear(cards.dirty, range);
	if (cards.recording) {
		clear(cards.changed, range);
		clear(cards.pending, range);
	}
}

/* With `clear_source`, returns how many cards `from` had. */
static size_t add_table(uint64_t *into, uint64_t *from, bool clear_source)
{
	size_t count = 0;

	for_each_tracked(run) {
		size_t first = card_of(run.start), end = card_of(run.end);

		/* Words may be shared with a neighbour that is not tracked, and so has no bits. */
		for (size_t word = first / BITS_PER_WORD; word * BITS_PER_WORD < end; word++) {
			if (!from[word])
				continue;
			count += __builtin_popcountll(from[word]);
			into[word] |= from[word];
			if (clear_source)
				from[word] = 0;
		}
	}
	return count;
}

void cards_harvest(void)
{
	ASSERT(pgc_barrier_harvest(heap.barrier, cards.remembered, PGC_HARVEST_PAUSE) == 0);
	if (cards.recording)
		add_table(cards.changed, cards.remembered, false);
	/* Last, since the marker has had these. */
	if (harvested_early)
		add_table(cards.remembered, cards.dirty, true);
	harvested_early = false;
}

void cards_harvest_early(void)
{
	uint64_t *into = cards.recording ? cards.changed : cards.dirty;

	if (cards.recording)
		add_table(cards.pending, cards.changed, true);
	/* Or the barrier would start to watch the busy cards. */
	add_table(into, cards.remembered, false);
	ASSERT(pgc_barrier_harvest(heap.barrier, into, 0) == 0);
	if (cards.recording)
		add_table(cards.dirty, cards.changed, false);
	harvested_early = true;
}

void cards_unwatch(struct range range)
{
	if (range_size(range) && barrier_fault_cost(heap.barrier))
		barrier_unwatch(heap.barrier, (void *)range.start, range_size(range));
}

void cards_unwatch_remembered(void)
{
	struct range run = { 0 };

	for_each_region(region, OLD_KINDS) {
		struct range range = region_range(region);

		if (!region_is_tracked(region) ||
		    bitmap_count(cards.remembered, card_of(range.start), card_of(range.end)) <
			    FEW_FAULTS)
			continue;
		if (range.start != run.end) {
			cards_unwatch(run);
			run.start = range.start;
		}
		run.end = range.end;
	}
	cards_unwatch(run);
}

void cards_begin_scan(void)
{
	uint64_t *empty = cards.dirty;

	cards.dirty = cards.remembered;
	cards.remembered = empty;
}

void cards_end_pause(void)
{
	ASSERT(pgc_barrier_resume(heap.barrier, cards.remembered) == 0);
	/* Only now, so that the log has the cost of resuming. */
	if (last_scan.is_new)
		barrier_note_scan(heap.barrier, last_scan.cards, last_scan.with_pointers);
	last_scan.is_new = false;
}

void cards_end_scan(size_t scanned, size_t with_pointers, size_t busy)
{
	cards.tracked = 0;
	for_each_tracked(run)
		cards.tracked += range_size(run) >> cards.shift;
	if (scanned)
		mostly_busy = busy * barrier_fault_cost(heap.barrier) > 2 * cards.tracked;
	last_scan = (typeof(last_scan)){ true, scanned, with_pointers };
}

void cards_start_recording(void)
{
	cards.recording = true;
}

void cards_stop_recording(void)
{
	if (cards.recording)
		for_each_tracked(run) {
			clear(cards.changed, run);
			clear(cards.pending, run);
		}
	cards.recording = false;
}

void cards_change_all(void)
{
	for_each_tracked(run)
		cards_set(cards.changed, run);
}

size_t cards_take_changed(uint64_t *into)
{
	return add_table(into, cards.changed, true);
}

void cards_copy_changed(uint64_t *into)
{
	add_table(into, cards.changed, false);
}

void cards_forget_remembered(void)
{
	for_each_tracked(run)
		clear(cards.remembered, run);
}

void cards_suspend(void)
{
	for_each_tracked(run)
		cards_untrack(run);
	suspended = true;
}

void cards_resume(void)
{
	suspended = false;
	for_each_tracked(run)
		cards_track(run);
	if (mostly_busy)
		return;
	/* Only the collector has stored pointers since cards_suspend: the result is of no use. */
	ASSERT(pgc_barrier_harvest(heap.barrier, cards.dirty, PGC_HARVEST_REARM) == 0);
	for_each_tracked(run)
		clear(cards.dirty, run);
}
