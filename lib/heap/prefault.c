// SPDX-License-Identifier: MIT
#include "heap/prefault.h"
#include "heap/object.h"
#include "os/os.h"

/* A bit for each region, which stays until that has been touched. */
static uint64_t *queue;
static size_t origin, last_urgent; /* an index, and a rank */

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

/*
 * A hypervisor may back a populated page only at the first store. The region may be in use by now,
 * so no value changes, and no store may trap.
 */
reads_any_memory static void touch(struct range memory)
{
	unsigned int capabilities = pgc_barrier_capabilities(heap.barrier);

	if (!(capabilities & PGC_BARRIER_SYSTEM_CALLS) || capabilities & PGC_BARRIER_READS)
		return;
	for (uintptr_t at = memory.start; at < memory.end && !READ_ONCE(heap.is_paused);
	     at += OS_PAGE_SIZE)
		__atomic_fetch_or((volatile char *)at, 0, __ATOMIC_RELAXED);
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
		touch((struct range){ at, min_size(at + OS_HUGE_PAGE_SIZE, range.end) });
	}
	/* The side tables that promotion writes to. */
	populate(&heap.starts[(from >> heap.granule_shift) / BITS_PER_WORD],
		 &heap.starts[(to >> heap.granule_shift) / BITS_PER_WORD]);
	populate(&heap.wide_holes[from / WIDE_HOLE], &heap.wide_holes[to / WIDE_HOLE]);
	prefault_cancel(index, 1);
	return true;
}

bool prefault_has_work(void)
{
	size_t index;

	return !READ_ONCE(heap.is_paused) && find_first(&index);
}

bool prefault_lowest(void)
{
	size_t index;

	return find_first(&index) && prefault(index);
}

void prefault_urgent(void)
{
	/* No worker has run before the first pause. */
	size_t last = READ_ONCE(heap.collections) ? READ_ONCE(last_urgent) : SIZE_MAX, index;

	while (find_first(&index) && rank_of(index) <= last && prefault(index))
		;
}
