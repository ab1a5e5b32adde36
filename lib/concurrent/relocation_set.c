// SPDX-License-Identifier: MIT
#include "concurrent/relocation_set.h"
#include "base/options.h"
#include "heap/cards.h"
#include "os/os.h"
#include "space/old/old.h"
#include "thread/background.h"
#include "concurrent/ranking.h"
#include "concurrent/referrers.h"

static struct {
	struct region **regions; /* those from `first` up to `end` are left */
	size_t first, end;
	uint64_t *held; /* a bit for each granule */
	size_t mapped_size;
	const struct region *lowest, *highest;
} set;

/* Only in a pause: a thread that is in relocation_hold may still use the last set's table. */
static bool map_tables(size_t count)
{
	size_t list_size = count * sizeof(struct region *);

	os_unmap(set.regions, set.mapped_size);
	set.mapped_size = list_size + bitmap_bytes((count << heap.region_shift) / GRANULE);
	set.regions = os_map(set.mapped_size);
	set.held = (uint64_t *)((uintptr_t)set.regions + list_size);
	return set.regions && referrers_open(count << heap.region_shift);
}

bool relocation_set_choose(size_t tolerable_garbage)
{
	struct ranking ranking = rank_regions(options.relocation_limit);
	bool is_worth_it = ranking.garbage > max_size(tolerable_garbage, heap.region_size) ||
			   (ranking.count && options.relocation_limit == 100);

	if (!is_worth_it || !map_tables(ranking.count))
		return false;
	set.first = set.end = 0;
	set.lowest = set.highest = ranking.best;
	for (struct region *region = ranking.best; region; region = region->next) {
		set.regions[set.end++] = region;
		set.lowest = region < set.lowest ? region : set.lowest;
		set.highest = region > set.highest ? region : set.highest;
		region->relocation = set.end;
		region->unswept = false;
		old_count_as_idle(region, garbage_in(region));
	}
	cards_start(&cycle_cards);
	cards_note_all(&cycle_cards);
	return true;
}

bool relocation_set_is_empty(void)
{
	return READ_ONCE(set.first) >= READ_ONCE(set.end);
}

struct region *relocation_set_first(void)
{
	return set.first < set.end ? set.regions[set.first] : NULL;
}

struct range relocation_set_span(void)
{
	return (struct range){ region_range(set.lowest).start, region_range(set.highest).end };
}

static void close_if_empty(void)
{
	if (set.first < set.end)
		return;
	cards_stop(&cycle_cards);
	referrers_close();
	os_discard(set.regions, set.mapped_size);
}

static bool has_objects(const struct region *region)
{
	struct range granules = region_granules(region);

	return bitmap_next_set(heap.starts, granules.start, granules.end) < granules.end;
}

void relocation_set_finish_first(void)
{
	struct region *region = set.regions[set.first];

	WRITE_ONCE(set.first, set.first + 1);
	WRITE_ONCE(region->relocation, 0);
	(has_objects(region) ? old_sweep : old_free_region)(region);
	close_if_empty();
}

static void leave_to_sweep(size_t new_end)
{
	while (set.end > new_end) {
		struct region *region = set.regions[set.end - 1];

		WRITE_ONCE(set.end, set.end - 1);
		WRITE_ONCE(region->relocation, 0);
		old_sweep_later(region);
	}
}

void relocation_set_shorten(size_t count)
{
	leave_to_sweep(max_size(left_of(set.end, count), set.first + 1));
}

void relocation_set_abandon(void)
{
	if (set.first == set.end)
		return;
	leave_to_sweep(set.first);
	close_if_empty();
}

void relocation_hold(uintptr_t object)
{
	uint32_t place = READ_ONCE(region_of(object)->relocation);

	if (place)
		bitmap_set_atomic(set.held, relocation_offset(place, object) / GRANULE);
}

bool relocation_is_held(uintptr_t object)
{
	return bitmap_test(set.held,
			   relocation_offset(region_of(object)->relocation, object) / GRANULE);
}

bool relocation_hold_list(const struct weak_list *list, size_t *cursor,
			  void (*hold)(uintptr_t object))
{
	size_t young = list->old_count, end = cursor ? list->old_count : list->count;

	for (size_t *next = cursor ? cursor : &young; *next < end; ++*next) {
		if (background_should_yield())
			return false;
		hold(list->entries[*next].object);
	}
	return true;
}
