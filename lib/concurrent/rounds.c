// SPDX-License-Identifier: MIT
#include "concurrent/rounds.h"
#include "event/event.h"
#include "os/os.h"
#include "space/cells/pages.h"
#include "thread/background.h"

/* The heap lock is held for about so long at a time, since allocation waits for it. */
#define PART_NS (20 * NS_PER_US)
#define LARGEST_PART (32 * BARRIER_CHUNK)
/* No further round would shorten the pause by much. */
#define SHORT_ROUND_NS (50 * NS_PER_US)

enum { MOST_ROUNDS = 16 };

/* A chunk that is being allocated in stays open, since a fault would split its huge page. */
static void harvest_part(struct rounds *rounds)
{
	uintptr_t start = heap.base + rounds->harvested;
	uintptr_t open = cell_pages_next_filled_chunk(start);
	size_t size = max_size(rounds->part_size, BARRIER_CHUNK);
	struct range part = { start, open == start ? start + BARRIER_CHUNK :
						     min_size(start + size, open) };
	uint64_t began = os_now_ns();

	rounds->harvested = cards_harvest_part(part, open != start).end - heap.base;
	rounds->part_size = os_now_ns() - began > PART_NS ? align_down(size / 2, BARRIER_CHUNK) :
							    min_size(2 * size, LARGEST_PART);
}

/* Memory that the heap gains meanwhile reads as written, in this round or the next. */
static bool harvest(struct rounds *rounds)
{
	for (;;) {
		if (background_should_yield() || !background_lock_heap())
			return false;

		struct range offsets = { heap_range().start - heap.base,
					 heap_range().end - heap.base };

		rounds->harvested =
			max_size(rounds->harvested, align_down(offsets.start, BARRIER_CHUNK));
		/* A library with software cards may have taken that away since. */
		if (cards_are_concurrent())
			harvest_part(rounds);
		else
			rounds->harvested = offsets.end;
		background_unlock_heap();
		if (rounds->harvested >= offsets.end)
			return true;
	}
}

/*
 * A round that is much longer than the last has lost its CPU, and one with a pause in it has stood
 * still for a young collection. Both have left a backlog.
 */
static bool is_last(const struct rounds *rounds, uint64_t ns)
{
	bool is_like_last =
		rounds->count > 1 && ns > rounds->last_ns / 5 * 4 && ns < rounds->last_ns / 2 * 3;

	return rounds->count == MOST_ROUNDS ||
	       (rounds->began_at == heap.collections && (ns <= SHORT_ROUND_NS || is_like_last));
}

bool rounds_run(struct rounds *rounds)
{
	for (bool is_done = false; !is_done;) {
		if (!rounds->is_tracing) {
			if (!rounds->harvested) {
				rounds->began_ns = os_now_ns();
				rounds->began_at = heap.collections;
			}
			if (!harvest(rounds))
				return false;
			cards_take(rounds->reader);
			rounds->harvested = 0;
			rounds->is_tracing = true;
		}
		if (!rounds->trace())
			return false;

		uint64_t ns = os_now_ns() - rounds->began_ns;

		rounds->is_tracing = false;
		rounds->count++;
		is_done = is_last(rounds, ns);
		rounds->last_ns = rounds->began_at == heap.collections ? ns : 0;
	}
	event_note("gc,marking", "Rescanned cards in %u rounds, the last of %.3fms", rounds->count,
		   (double)rounds->last_ns / NS_PER_MS);
	rounds->count = 0;
	return true;
}

void rounds_take_rest(struct card_reader *reader)
{
	PHASE("Harvest Cards", cards_harvest_part(heap_range(), false));
	cards_take(reader);
}
