// SPDX-License-Identifier: MIT
/* Maps the heap and its tables. */
#include "heap/heap.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/reach.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "os/os.h"

#include <string.h>
#include <sys/mman.h>

/* The heap grows by one part in so many, and starts with one step. */
enum { GROWTH_SHARE = 8 };
#define LEAST_STEP (8 * MIB)

struct heap heap;

static const struct {
	void *pointer;
	size_t heap_bytes_per_byte; /* 0 for a bit a granule */
} tables[] = {
	{ &heap.starts, 0 },
	{ &heap.marks, 0 },
	{ &heap.white, 0 },
	{ &heap.finalizable, 0 },
	{ &heap.small_holes, 0 },
	{ &heap.wide_holes, WIDE_HOLE / sizeof(struct hole) },
	{ &heap.groups, OS_PAGE_SIZE },
	{ &heap.overflow, 0 },
	{ &heap.destinations, 0 },
};

static size_t scale_of(size_t index)
{
	if (tables[index].pointer == &heap.overflow)
		return (size_t)8 << heap.overflow_shift;
	return tables[index].heap_bytes_per_byte ?: (size_t)8 << heap.granule_shift;
}

static char **table(size_t index)
{
	return tables[index].pointer;
}

void *heap_table_open(size_t bits, size_t span)
{
	void *table = side_table_open(heap.memory, bits, span);

	if (!table)
		heap.lacks_table = true;
	return table;
}

void heap_table_close(const void *table)
{
	side_table_close(heap.memory, table);
}

void heap_table_clear(void *table, size_t span)
{
	struct range range = heap_range();

	os_discard((char *)table + (range.start - heap.base) / span, range_size(range) / span);
}

static size_t growth_unit(void)
{
	return max_size(heap.region_size, OS_HUGE_PAGE_SIZE);
}

static struct sides in_units(struct sides sizes)
{
	return (struct sides){ align_up(sizes.below, growth_unit()),
			       align_up(sizes.above, growth_unit()) };
}

static int fail_to_map(size_t size)
{
	fail(ENOMEM, "no address space for the heap's first %zu MiB%s and its tables: %s",
	     size / MIB, heap.is_narrow ? " within the reach of narrow references" : "",
	     strerror(errno));
	heap_close();
	return -1;
}

static bool reserve(struct sides most, struct sides first, size_t limit)
{
	if (heap.is_narrow)
		return reach_reserve(heap.memory, in_units(most), in_units(first), limit,
				     growth_unit());
	return reservation_open(heap.memory, in_units(most), in_units(first), growth_unit());
}

int heap_open(struct sides most, size_t limit, size_t region_size, size_t granule)
{
	size_t size = max_size(LEAST_STEP, options.heap_min), below = most.below ? size / 2 : 0;

	heap.is_narrow = options.narrow;
	heap.filter = filter_choose();
	heap.narrow_filter = narrow_filter_choose();
	heap.granule_shift = floor_log2(granule);
	heap.overflow_shift = floor_log2(heap.is_narrow ? PACKED_NARROW : SLOT_SIZE);
	heap.region_size = region_size;
	heap.region_shift = floor_log2(region_size);
	heap.max_regions = limit / region_size;
	heap.memory = os_map(sizeof(*heap.memory));
	if (!heap.memory || !reserve(most, (struct sides){ below, size - below }, limit))
		return fail_to_map(size);
	heap.base = heap.memory->whole.start;
	heap.mapped = heap.memory->mapped;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		*table(i) = heap_table_open(8, scale_of(i));
	regions_open();
	if (heap.lacks_table)
		return fail_to_map(size);
	/* Eden begins here. A small page first, or the first object would cost a huge one. */
	os_avoid_huge_pages((void *)heap.mapped.start, range_size(heap.mapped));
	*header_at(heap.memory->origin) = 0;
	os_prefer_huge_pages((void *)heap.mapped.start, range_size(heap.mapped));

	/* Each side stays mapped as far as it has ever reached. */
	heap.memory->planned = most.below ? 2 * limit : limit;
	heap.memory->is_young_above = heap.is_young_above;
	heap.barrier = barrier_open(options.barrier, heap.memory->mapped, heap.memory);
	if (!heap.barrier) {
		heap_close();
		return -1;
	}
	cards_open();
	return heap.lacks_table ? fail_to_map(size) : 0;
}

void heap_close(void)
{
	KEEP_ERRNO;

	pgc_barrier_close(heap.barrier);
	if (heap.memory)
		reservation_close(heap.memory);
	os_unmap(heap.memory, sizeof(*heap.memory));
	memset(&heap, 0, sizeof(heap));
}

static bool allow_execution(struct range range)
{
	return !mprotect((void *)range.start, range_size(range),
			 PROT_READ | PROT_WRITE | PROT_EXEC);
}

bool heap_make_executable(void)
{
	heap.is_executable = true;
	return allow_execution(heap.mapped);
}

static bool add_piece(struct range piece)
{
	if (!reservation_grow(heap.memory, piece))
		return false;
	os_prefer_huge_pages((void *)piece.start, range_size(piece));
	if (barrier_extend(heap.barrier, piece)) {
		reservation_shrink(heap.memory, piece);
		return false;
	}
	/* After the barrier, which may have put its own memory there. */
	if (heap.is_executable && !allow_execution(piece))
		fatal("cannot make the heap's new pages executable: %s", strerrordesc_np(errno));
	store_release(heap.mapped.start, heap.memory->mapped.start);
	store_release(heap.mapped.end, heap.memory->mapped.end);
	return true;
}

/* By a whole step, or near a limit by less, but at least by `least`. */
static bool grow_side(size_t least, bool downward)
{
	struct range mapped = heap.mapped, whole = heap.memory->whole;
	size_t size = min_size(max_size(range_size(mapped) / GROWTH_SHARE, LEAST_STEP),
			       downward ? mapped.start - whole.start : whole.end - mapped.end);

	for (least = align_up(least, growth_unit()); least; size /= 2) {
		size = max_size(align_down(size, growth_unit()), least);

		uintptr_t start = downward ? mapped.start - size : mapped.end;

		if (add_piece((struct range){ start, start + size }))
			break;
		if (size == least)
			return false;
	}
	return true;
}

bool heap_grow(struct range needed)
{
	KEEP_ERRNO;
	bool has_grown = grow_side(left_of(heap.mapped.start, needed.start), true) &&
			 grow_side(left_of(needed.end, heap.mapped.end), false);

	WRITE_ONCE(heap.was_refused, !has_grown);
	return has_grown;
}

void heap_discard_tables(struct range range)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		size_t scale = scale_of(i);
		uintptr_t start = align_up((range.start - heap.base) / scale, OS_PAGE_SIZE);
		uintptr_t end = align_down((range.end - heap.base) / scale, OS_PAGE_SIZE);

		if (start < end)
			os_discard(*table(i) + start, end - start);
	}
}
