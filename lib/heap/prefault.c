// SPDX-License-Identifier: MIT
#include "heap/prefault.h"
#include "heap/heap.h"
#include "os/os.h"

#define MOST_LEAD (4 * OS_HUGE_PAGE_SIZE)

/* A bit for each region, which stays until that has been touched. */
static uint64_t *queue;
static size_t origin, last_urgent; /* an index, and a rank */
static size_t lead; /* in bytes */

void prefault_open(void)
{
	queue = heap_table_open(1, heap.region_size);
	origin = region_index(heap.memory->origin);
}

/* The order of need: the old regions from the origin down, and then the others from it up. */
static size_t rank_of(size_t index)
{
	return index < origin ? origin - index : index + 1;
}

/* Moves on to the queued region of the next rank, if there is one. */
static bool find_from(size_t *index, bool is_below)
{
	struct range mapped = mapped_regions();
	size_t found = is_below ? bitmap_last_set(queue, mapped.start, *index) : *index;

	if (found == *index)
		found = bitmap_next_set(queue, is_below ? origin : *index + 1, mapped.end);
	if (found < mapped.end)
		*index = found;
	return found < mapped.end;
}

static bool find_first(size_t *index)
{
	*index = origin;
	return find_from(index, true);
}

void prefault_add(size_t index)
{
	bitmap_set_atomic(queue, index);
}

void prefault_set_urgent(size_t index)
{
	WRITE_ONCE(last_urgent, rank_of(index));
}

void prefault_cancel(size_t first, size_t count)
{
	bitmap_clear_range(queue, first, first + count);
}

static void populate(const void *start, const void *end)
{
	uintptr_t first = align_down((uintptr_t)start, OS_PAGE_SIZE);

	os_populate((void *)first, (uintptr_t)end - first);
}

/* Gives up during a pause, whose every flush of the TLB would wait for this CPU. */
static bool prefault(size_t index)
{
	struct range range = region_range(&heap.regions[index]);
	size_t from = range.start - heap.base, to = range.end - heap.base;

	for (uintptr_t at = range.start; at < range.end; at += OS_HUGE_PAGE_SIZE) {
		if (READ_ONCE(heap.is_paused))
			return false;
		populate((void *)at, (void *)min_size(at + OS_HUGE_PAGE_SIZE, range.end));
	}
	/* The side tables that promotion writes to. */
	populate(&heap.starts[(from >> heap.granule_shift) / BITS_PER_WORD],
		 &heap.starts[(to >> heap.granule_shift) / BITS_PER_WORD]);
	populate(&heap.wide_holes[from / WIDE_HOLE], &heap.wide_holes[to / WIDE_HOLE]);
	return true;
}

bool prefault_has_work(void)
{
	size_t index;

	return !READ_ONCE(heap.is_paused) && find_first(&index);
}

/*
 * A program that has caught up waits for the very pages that this thread does, and gains nothing.
 * So the first few regions are then left for last, and the two wait for different ones.
 */
bool prefault_next(void)
{
	size_t index;

	if (!find_first(&index))
		return false;
	for (size_t skipped = 0; skipped < lead && find_from(&index, index < origin);)
		skipped += heap.region_size;
	if (!prefault(index))
		return false;
	if (!bitmap_test(queue, index))
		lead = min_size(2 * lead + OS_HUGE_PAGE_SIZE, MOST_LEAD);
	prefault_cancel(index, 1);
	if (!find_first(&index))
		lead = 0;
	return true;
}

void prefault_urgent(void)
{
	/* No worker has run before the first pause. */
	size_t last = READ_ONCE(heap.collections) ? READ_ONCE(last_urgent) : SIZE_MAX, index;

	while (find_first(&index) && rank_of(index) <= last && prefault(index))
		prefault_cancel(index, 1);
}
