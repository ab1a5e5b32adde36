// SPDX-License-Identifier: MIT
#include "heap/prefault.h"
#include "heap/object.h"
#include "os/os.h"

enum { MOST_LEAD = 4 };

/* A bit for each region, which stays until that has been touched. */
static uint64_t *queue;
static size_t origin, last_urgent; /* an index, and a rank */
static size_t lead; /* in huge pages */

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

/* Finds the queued region of the lowest rank. */
static bool find_first(size_t *index)
{
	struct range mapped = mapped_regions();

	*index = bitmap_last_set(queue, mapped.start, origin);
	if (*index == origin)
		*index = bitmap_next_set(queue, origin, mapped.end);
	return *index < mapped.end;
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
 * So it is left a few regions, and the two then wait for different ones.
 */
static void take_lead(void)
{
	size_t index;

	lead = min_size(2 * lead + 1, MOST_LEAD);
	for (size_t left = lead * OS_HUGE_PAGE_SIZE; left && find_first(&index);
	     left = left_of(left, heap.region_size))
		prefault_cancel(index, 1);
}

bool prefault_lowest(void)
{
	size_t index;

	if (!find_first(&index) || !prefault(index))
		return false;
	if (!bitmap_test(queue, index))
		take_lead();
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
