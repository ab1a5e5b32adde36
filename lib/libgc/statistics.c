// SPDX-License-Identifier: MIT
/* Sizes and counts. Most take no lock, because programs ask for them in callbacks. */
#include "heap/regions.h"
#include "libgc/internal.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "space/cells/pages.h"

#include <string.h>

/* libgc rounds the sizes up to this one by a table. */
enum { SIZE_MAP_LIMIT = 2048 };

struct profile {
	GC_word heap_size, free_bytes, unmapped_bytes;
	GC_word allocated_since, allocated_before, uncollectable_bytes;
	GC_word collections, helpers;
	GC_word reclaimed_since, reclaimed_before, freed_since, obtained;
};

EXPORT GC_on_heap_resize_proc GC_on_heap_resize;

static struct {
	size_t allocated, freed, reclaimed;
} at_last_pause;

static size_t largest_heap, announced_heap, freed_late;
static bool measures_time;
static uint64_t pause_began_ns, paused_ns;

SETTING(GC_on_heap_resize_proc, on_heap_resize, GC_on_heap_resize)

/* What GC_expand_hp has promised counts, although it is not touched before it is needed. */
size_t GC_get_heap_size(void)
{
	size_t size = max_size(regions_bytes_of(OLD_KINDS), READ_ONCE(heap_floor));

	return max_size(min_size(size, READ_ONCE(cell_pages.limit)), READ_ONCE(cell_pages.bytes));
}

EXPORT size_t GC_get_total_bytes(void)
{
	size_t freed, reused;

	cell_count_frees(&freed, &reused);
	return READ_ONCE(cell_space.allocated) + reused;
}

static size_t freed_bytes(void)
{
	size_t freed, reused;

	cell_count_frees(&freed, &reused);
	return freed + READ_ONCE(freed_late);
}

void count_late_free(struct range cell)
{
	WRITE_ONCE(freed_late, freed_late + range_size(cell));
}

GETTER(GC_word, GC_get_gc_no, READ_ONCE(GC_gc_no))
GETTER(size_t, GC_get_memory_use, READ_ONCE(cell_pages.bytes))
GETTER(size_t, GC_get_free_bytes, left_of(GC_get_heap_size(), READ_ONCE(cell_pages.bytes)))
GETTER(size_t, GC_get_obtained_from_os_bytes, max_size(READ_ONCE(largest_heap), GC_get_heap_size()))
GETTER(size_t, GC_get_unmapped_bytes, left_of(READ_ONCE(largest_heap), GC_get_heap_size()))
GETTER(size_t, GC_get_bytes_since_gc,
       left_of(GC_get_total_bytes(), READ_ONCE(at_last_pause.allocated)))
GETTER(size_t, GC_get_expl_freed_bytes_since_gc,
       left_of(freed_bytes(), READ_ONCE(at_last_pause.freed)))
GETTER(unsigned long, GC_get_full_gc_total_time, paused_ns / NS_PER_MS)

EXPORT size_t GC_get_prof_stats_unsafe(void *result, size_t size)
{
	struct profile profile = {
		.heap_size = GC_get_obtained_from_os_bytes(),
		.free_bytes = GC_get_free_bytes() + GC_get_unmapped_bytes(),
		.unmapped_bytes = GC_get_unmapped_bytes(),
		.allocated_since = GC_get_bytes_since_gc(),
		.allocated_before = at_last_pause.allocated,
		.uncollectable_bytes = GC_non_gc_bytes,
		.collections = GC_gc_no,
		.helpers = GC_parallel,
		.reclaimed_since = cell_space.reclaimed - at_last_pause.reclaimed,
		.reclaimed_before = at_last_pause.reclaimed,
		.freed_since = GC_get_expl_freed_bytes_since_gc(),
		.obtained = GC_get_obtained_from_os_bytes(),
	};

	memset(result, 0xff, size);
	size = min_size(size, sizeof(profile));
	memcpy(result, &profile, size);
	return size;
}

EXPORT size_t GC_get_prof_stats(void *result, size_t size)
{
	HOLD_HEAP_LOCK;
	return GC_get_prof_stats_unsafe(result, size);
}

EXPORT void GC_get_heap_usage_safe(GC_word *heap_size, GC_word *free_bytes, GC_word *unmapped,
				   GC_word *since_collection, GC_word *total)
{
	HOLD_HEAP_LOCK;
	GC_word since = GC_get_bytes_since_gc();
	GC_word *const places[] = { heap_size, free_bytes, unmapped, since_collection, total };
	const GC_word values[] = { GC_get_heap_size(), GC_get_free_bytes(), GC_get_unmapped_bytes(),
				   since, at_last_pause.allocated + since };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (places[i])
			*places[i] = values[i];
}

EXPORT size_t GC_get_size_map_at(int size)
{
	if ((unsigned int)size > SIZE_MAP_LIMIT)
		return SIZE_MAX;
	return cells.class_size[cell_class_of(size + extra_bytes)];
}

EXPORT void GC_start_performance_measurement(void)
{
	measures_time = true;
}

static void note_heap_size(void)
{
	GC_on_heap_resize_proc listener = GC_get_on_heap_resize();
	size_t size = GC_get_heap_size();

	WRITE_ONCE(largest_heap, max_size(largest_heap, size));
	if (listener && size != announced_heap)
		listener(size);
	announced_heap = size;
}

void count_before_pause(void)
{
	note_heap_size();
	at_last_pause.reclaimed = cell_space.reclaimed;
	pause_began_ns = os_now_ns();
}

void count_after_pause(void)
{
	WRITE_ONCE(at_last_pause.allocated, GC_get_total_bytes());
	WRITE_ONCE(at_last_pause.freed, freed_bytes());
	if (measures_time)
		paused_ns += os_now_ns() - pause_began_ns;
	note_heap_size();
}
