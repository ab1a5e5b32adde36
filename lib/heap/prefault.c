// SPDX-License-Identifier: MIT
#include "heap/prefault.h"
#include "heap/object.h"
#include "os/os.h"

/* Indexes plus 1, and a rank. An entry stays until its region has been touched. */
static size_t queue[MOST_PREFAULTED], last_urgent;

/* The order of need: the old regions from the origin down, and then the others from it up. */
static size_t rank_of(size_t number)
{
	size_t origin = region_of(heap.memory->origin) - heap.regions;

	return number <= origin ? origin + 1 - number : number;
}

void prefault_add(size_t index)
{
	size_t *place = queue;

	while (place < queue + MOST_PREFAULTED - 1 && READ_ONCE(*place))
		place++;
	WRITE_ONCE(*place, index + 1);
}

void prefault_set_urgent(size_t index)
{
	WRITE_ONCE(last_urgent, rank_of(index + 1));
}

void prefault_cancel(size_t first, size_t count)
{
	for (size_t i = 0; i < MOST_PREFAULTED; i++)
		if (READ_ONCE(queue[i]) - 1 - first < count)
			WRITE_ONCE(queue[i], 0);
}

static void populate(const void *start, const void *end)
{
	uintptr_t first = align_down((uintptr_t)start, OS_PAGE_SIZE);

	os_populate((void *)first, (uintptr_t)end - first);
}

/* Gives up during a pause, whose every flush of the TLB would wait for this CPU. */
static bool populate_region(struct range range)
{
	size_t from = range.start - heap.base, to = range.end - heap.base;

	for (uintptr_t at = range.start; at < range.end; at += OS_HUGE_PAGE_SIZE) {
		if (READ_ONCE(heap.is_paused))
			return false;
		populate((void *)at, (void *)min_size(at + OS_HUGE_PAGE_SIZE, range.end));
	}
	/* The side tables that promotion writes to. */
	populate(&heap.starts[from / GRANULE / BITS_PER_WORD],
		 &heap.starts[to / GRANULE / BITS_PER_WORD]);
	populate(&heap.wide_holes[from / WIDE_HOLE], &heap.wide_holes[to / WIDE_HOLE]);
	return true;
}

static bool prefault(size_t *place, size_t number)
{
	if (!populate_region(region_range(&heap.regions[number - 1])))
		return false;
	__atomic_compare_exchange_n(place, &number, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	return true;
}

bool prefault_has_work(void)
{
	for (size_t i = 0; i < MOST_PREFAULTED; i++)
		if (READ_ONCE(queue[i]))
			return !READ_ONCE(heap.is_paused);
	return false;
}

bool prefault_lowest(void)
{
	size_t *lowest = NULL, chosen = 0;

	for (size_t *place = queue; place < queue + MOST_PREFAULTED; place++) {
		size_t number = READ_ONCE(*place);

		if (number && (!lowest || rank_of(number) < rank_of(chosen))) {
			chosen = number;
			lowest = place;
		}
	}
	return lowest && prefault(lowest, chosen);
}

void prefault_urgent(void)
{
	/* No worker has run before the first pause. */
	size_t last = READ_ONCE(heap.collections) ? READ_ONCE(last_urgent) : SIZE_MAX;

	for (size_t *place = queue; place < queue + MOST_PREFAULTED; place++) {
		size_t number = READ_ONCE(*place);

		if (number && rank_of(number) <= last)
			prefault(place, number);
	}
}
