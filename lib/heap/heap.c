// SPDX-License-Identifier: MIT
/* Reserves the heap and its tables. */
#include "heap/heap.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "os/os.h"

#include <errno.h>
#include <string.h>

struct heap heap;

static const struct {
	void *pointer;
	size_t heap_bytes_per_byte;
} tables[] = {
	{ &heap.starts, 8 * GRANULE },	     { &heap.marks, 8 * GRANULE },
	{ &heap.white, 8 * GRANULE },	     { &heap.faint, 8 * GRANULE },
	{ &heap.small_holes, 8 * GRANULE },  { &heap.wide_holes, WIDE_HOLE / sizeof(struct hole) },
	{ &heap.groups, OS_PAGE_SIZE },	     { &heap.overflow, 8 * sizeof(uintptr_t) },
	{ &heap.destinations, 8 * GRANULE },
};

/* One word more, because the granule of a region's last bytes is the next region's first. */
static size_t table_size(size_t index)
{
	return heap.reserved / tables[index].heap_bytes_per_byte + sizeof(uint64_t);
}

static char **table(size_t index)
{
	return tables[index].pointer;
}

static bool map_tables(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		*table(i) = os_map(table_size(i));
		if (!*table(i))
			return false;
	}
	return regions_open();
}

static int fail_to_reserve(void)
{
	fail(ENOMEM, "cannot reserve %zu MiB of address space for heap-max=%zum: %s",
	     heap.reserved / MIB, (heap.max_regions << heap.region_shift) / MIB, strerror(errno));
	heap_close();
	errno = ENOMEM;
	return -1;
}

int heap_open(size_t reserved, size_t limit, size_t region_size)
{
	size_t alignment = max_size(region_size, OS_HUGE_PAGE_SIZE);

	heap.region_size = region_size;
	heap.region_shift = floor_log2(region_size);
	heap.max_regions = limit / region_size;
	heap.reserved = align_up(reserved, alignment);
	heap.base = (uintptr_t)os_map_aligned(heap.reserved, alignment);
	if (!heap.base || !map_tables())
		return fail_to_reserve();
	/* Eden begins here. A small page first, or the first object would cost a huge one. */
	*heap_word(heap.base + heap.reserved - region_size) = 0;
	os_prefer_huge_pages((void *)heap.base, heap.reserved);

	heap.barrier = pgc_barrier_open(options.barrier, (void *)heap.base, heap.reserved);
	if (!heap.barrier) {
		heap_close();
		return -1;
	}
	return cards_open() ? 0 : fail_to_reserve();
}

void heap_close(void)
{
	int saved_errno = errno;

	cards_close();
	regions_close();
	if (heap.barrier)
		pgc_barrier_close(heap.barrier);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		os_unmap(*table(i), table_size(i));
	os_unmap((void *)heap.base, heap.reserved);
	memset(&heap, 0, sizeof(heap));
	errno = saved_errno;
}

void heap_discard_tables(struct range range)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		size_t scale = tables[i].heap_bytes_per_byte;
		uintptr_t start = align_up((range.start - heap.base) / scale, OS_PAGE_SIZE);
		uintptr_t end = align_down((range.end - heap.base) / scale, OS_PAGE_SIZE);

		if (start < end)
			os_discard(*table(i) + start, end - start);
	}
}
