// SPDX-License-Identifier: MIT
#include "heap/regions.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/object.h"
#include "heap/prefault.h"
#include "os/spinlock.h"

#include <string.h>

enum {
	POISON_BYTE = 0xdb, /* odd, and no address */
	QUARANTINE_COLLECTIONS = 4,
	MOST_PREFAULTED = 256,
	MOST_YOUNG_PREFAULTED = 8,
};

static struct {
	struct spinlock lock; /* also serialises the calls to the barrier */
	size_t count, origin;
	uint64_t *used, *spare; /* spare: free, but with its memory */
	size_t spare_count, capacity, young_regions;
	size_t tolerated; /* so many may keep their memory, once they have needed it */
	size_t of_kind[REGION_LARGE_TAIL + 1];
	size_t lowest_free,
		above_highest_free; /* searches above the origin, and below, start here */
	bool has_few_stores;
	bool is_exhausted; /* no mapped region was free, and the heap could not grow */
	uint32_t exhausted_at; /* a value of heap.collections */
} pool;

void regions_open(void)
{
	size_t origin = region_index(heap.memory->origin);

	heap.regions = heap_table_open(8 * sizeof(struct region), heap.region_size);
	pool = (typeof(pool)){ .count = region_index(heap.memory->whole.end),
			       .origin = origin,
			       .lowest_free = origin,
			       .above_highest_free = origin,
			       .used = heap_table_open(1, heap.region_size),
			       .spare = heap_table_open(1, heap.region_size) };
	prefault_open();
}

static struct range span(size_t first, size_t count)
{
	uintptr_t start = region_range(&heap.regions[first]).start;

	return (struct range){ start, start + (count << heap.region_shift) };
}

static bool is_spare(size_t index)
{
	return range_contains(mapped_regions(), index) && bitmap_test(pool.spare, index);
}

static size_t highest_spare(void)
{
	return bitmap_last_set(pool.spare, mapped_regions().start, mapped_regions().end);
}

/* The spare region that is farthest out, and so the last to be wanted again. */
static size_t least_wanted_spare(void)
{
	size_t index = bitmap_next_set(pool.spare, mapped_regions().start, pool.origin);

	return index < pool.origin ? index : highest_spare();
}

static size_t charged_regions(void)
{
	return READ_ONCE(heap.used_regions) - (READ_ONCE(heap.dormant_bytes) >> heap.region_shift);
}

static size_t resident_regions(void)
{
	return charged_regions() + pool.spare_count;
}

static size_t left_of_heap_max(void)
{
	return left_of(READ_ONCE(heap.max_regions), charged_regions());
}

size_t regions_available(void)
{
	size_t count = READ_ONCE(pool.is_exhausted) ? range_size(mapped_regions()) : pool.count;

	return min_size(left_of_heap_max(), left_of(count, READ_ONCE(heap.used_regions)));
}

void region_set_dormant(struct region *region, size_t bytes)
{
	WRITE_ONCE(heap.dormant_bytes, heap.dormant_bytes + bytes - region->dormant_bytes);
	region->dormant_bytes = bytes;
}

static void release_spares(size_t keep_regions)
{
	while (pool.spare_count && resident_regions() > keep_regions) {
		size_t excess = resident_regions() - keep_regions;
		size_t first = least_wanted_spare(), count = 1;

		while (count < excess && is_spare(first - 1))
			first--, count++;
		while (count < excess && is_spare(first + count))
			count++;

		struct range range = span(first, count);

		prefault_cancel(first, count);
		/* What is neither used nor spare must read as zero. */
		barrier_must(
			pgc_barrier_release(heap.barrier, (void *)range.start, range_size(range)));
		heap_discard_tables(range);
		bitmap_clear_range(pool.spare, first, first + count);
		pool.spare_count -= count;
	}
}

static void set_kind(struct region *region, enum region_kind kind)
{
	WRITE_ONCE(pool.of_kind[region->kind], pool.of_kind[region->kind] - 1);
	WRITE_ONCE(pool.of_kind[kind], pool.of_kind[kind] + 1);
	/* Release: workers walk the regions while others are taken. */
	store_release(region->kind, kind);
}

/* All but the kind, which comes first: another thread may be reading it. */
static void reset(struct region *region, unsigned int holds, struct region *head)
{
	struct region fresh = { .holds = holds,
				.changed_hands_at = heap.collections,
				.head = head };
	const size_t rest = offsetof(struct region, holds);

	memcpy((char *)region + rest, (char *)&fresh + rest, sizeof(fresh) - rest);
}

/* Returns whether the region still had its memory. */
static bool occupy(size_t index, enum region_kind kind, unsigned int holds, struct region *head)
{
	bool was_spare = bitmap_test(pool.spare, index);

	if (was_spare) {
		bitmap_clear(pool.spare, index);
		pool.spare_count--;
	}

	reset(&heap.regions[index], holds, head);
	set_kind(&heap.regions[index], kind);
	bitmap_set_atomic(pool.used, index);
	WRITE_ONCE(heap.used_regions, heap.used_regions + 1);
	/* A late touch would dirty its cards. */
	if (KIND(kind) & OLD_KINDS)
		prefault_cancel(index, 1);
	return was_spare;
}

/* Whether the regions are mapped, if need be by growing. A refusal stands until a collection. */
static bool reach(size_t first, size_t count)
{
	struct range mapped = mapped_regions();

	if (first >= mapped.start && first + count <= mapped.end)
		return true;
	if (first + count > pool.count ||
	    (pool.is_exhausted && pool.exhausted_at == heap.collections) ||
	    !heap_grow(span(first, count)))
		return false;
	WRITE_ONCE(pool.is_exhausted, false);
	return true;
}

/* The lowest run of `count` free regions from `first` on. It may be out of reach. */
static size_t search_up(size_t first, size_t count)
{
	size_t limit = mapped_regions().end;

	while (first < limit) {
		first = bitmap_next_clear(pool.used, first, limit);

		size_t end = min_size(first + count, limit);
		size_t taken = bitmap_next_set(pool.used, first, end);

		if (taken == end)
			break;
		first = taken;
	}
	return first;
}

/* The same for the highest before `end`, or pool.count. */
static size_t search_down(size_t end, size_t count)
{
	size_t limit = mapped_regions().start;

	while (end >= count) {
		size_t taken = bitmap_last_set(pool.used, max_size(end - count, limit), end);

		if (taken == end)
			return end - count;
		end = taken;
	}
	return pool.count;
}

static size_t find_below(size_t count)
{
	while (pool.above_highest_free && bitmap_test(pool.used, pool.above_highest_free - 1))
		pool.above_highest_free--;
	return search_down(pool.above_highest_free, count);
}

static size_t find_above(size_t count)
{
	pool.lowest_free = search_up(pool.lowest_free, 1);
	return search_up(pool.lowest_free, count);
}

static bool is_in_quarantine(size_t index)
{
	return is_spare(index) &&
	       heap.collections - heap.regions[index].changed_hands_at < QUARANTINE_COLLECTIONS;
}

static size_t find_for_young(size_t count)
{
	size_t first = find_above(count);

	/* Poison shows only until its memory is used again. */
	while (options.stress && is_in_quarantine(first))
		first = search_up(first + 1, count);
	return first;
}

/* Fresh memory is dear, so what a shrunken eden has left comes first, from its far end. */
static size_t find_for_old(void)
{
	size_t index = find_below(1), end = min_size(index, pool.origin);
	size_t young = pool.of_kind[REGION_EDEN] + pool.of_kind[REGION_SURVIVOR];

	if (is_spare(index) || young + pool.spare_count <= pool.young_regions || !pool.spare_count)
		return index;
	index = bitmap_last_set(pool.spare, mapped_regions().start, end);
	return index < end ? index : highest_spare();
}

/* The run at `preferred`, or else any other that is mapped or can be; or pool.count. */
static size_t obtain(size_t preferred, size_t count)
{
	if (reach(preferred, count))
		return preferred;

	size_t first = search_up(mapped_regions().start, count);

	if (reach(first, count))
		return first;
	first = search_down(mapped_regions().end, count);
	if (reach(first, count))
		return first;
	if (count == 1) {
		WRITE_ONCE(pool.is_exhausted, true);
		pool.exhausted_at = heap.collections;
	}
	return pool.count;
}

struct region *region_take(enum region_kind kind, unsigned int holds)
{
	size_t index = pool.count;

	spin_lock(&pool.lock);
	if (left_of_heap_max())
		index = obtain(KIND(kind) & YOUNG_KINDS ? find_for_young(1) : find_for_old(), 1);
	if (index < pool.count) {
		/* Past the capacity, a fresh region takes the place of a spare one. */
		if (!occupy(index, kind, holds, NULL))
			release_spares(
				clamp_size(resident_regions() - 1, pool.capacity, pool.tolerated));
		cards_track(span(index, 1));
	}
	spin_unlock(&pool.lock);
	return index < pool.count ? &heap.regions[index] : NULL;
}

struct region *regions_take_run(size_t count, unsigned int holds)
{
	spin_lock(&pool.lock);

	size_t first = find_above(count);
	bool has_room = reach(first, count + 1);

	for (size_t i = 0; has_room && i < count; i++)
		occupy(first + i, REGION_OLD, holds, NULL);
	if (has_room)
		cards_track(span(first, count));
	spin_unlock(&pool.lock);
	return has_room ? &heap.regions[first] : NULL;
}

struct region *region_take_large(size_t size, unsigned int holds, bool is_reclaim_candidate)
{
	size_t count = align_up(size, heap.region_size) >> heap.region_shift, first = pool.count;

	spin_lock(&pool.lock);
	if (count <= left_of_heap_max())
		first = obtain(is_reclaim_candidate ? find_for_young(count) : find_below(count),
			       count);
	if (first < pool.count) {
		for (size_t i = 0; i < count; i++)
			if (occupy(first + i, i ? REGION_LARGE_TAIL : REGION_LARGE, holds,
				   &heap.regions[first]))
				memset(heap_memory(span(first, i).end), 0,
				       min_size(size - i * heap.region_size, heap.region_size));
		release_spares(pool.capacity);
		cards_track(span(first, count));
		heap.regions[first].is_reclaim_candidate = is_reclaim_candidate;
	}
	spin_unlock(&pool.lock);
	return first < pool.count ? &heap.regions[first] : NULL;
}

void regions_expect_few_stores(bool are_few)
{
	pool.has_few_stores = are_few;
}

/*
 * Lifting the watch from small pages, and restoring it, costs as much as dozens of faults. A huge
 * page is worth keeping, but not in pause after pause for a few stores.
 */
static void spare_faults(struct region *region)
{
	struct range rest = region_range(region);
	size_t piece = min_size(heap.region_size, BARRIER_CHUNK);

	if (!pool.has_few_stores) {
		cards_unwatch(rest);
		return;
	}
	if (region->brief_unwatches == UINT8_MAX)
		return;
	region->brief_unwatches++;
	for (; range_size(rest); rest.start += piece)
		if (!barrier_is_split(heap.barrier, rest.start))
			cards_unwatch((struct range){ rest.start, rest.start + piece });
}

void region_expect_stores(struct region *region)
{
	if (!region_is_tracked(region) || READ_ONCE(region->unwatched_until) > heap.collections)
		return;
	spin_lock(&pool.lock);
	if (region->unwatched_until <= heap.collections)
		spare_faults(region);
	/* Only now, or another worker would store to it too early. */
	WRITE_ONCE(region->unwatched_until, heap.collections + 1);
	spin_unlock(&pool.lock);
}

void region_expect_updates(struct region *region)
{
	if (!region->unwatched_until || heap.collections - region->unwatched_until > MAX_AGE ||
	    !region_is_tracked(region) ||
	    barrier_is_split(heap.barrier, region_range(region).start))
		return;

	size_t cards = cards_count_noted(&young_cards, region_range(region));

	/* With all of them, it is open anyway. */
	if (cards && cards < heap.region_size / card_size())
		spare_faults(region);
}

void region_watch_large(const struct region *region)
{
	uintptr_t start = region_range(region).start;
	struct range range = { start,
			       start + align_up(GRANULE + region->large_size, heap.region_size) };

	if (!region_is_tracked(region))
		return;
	barrier_watch_now(heap.barrier, (void *)start, range_size(range));
	cards_unnote(&young_cards, range);
}

void region_convert(struct region *region, enum region_kind kind)
{
	spin_lock(&pool.lock);
	region->holds = 0;
	set_kind(region, kind);
	cards_track(region_range(region));
	spin_unlock(&pool.lock);
}

void region_free(struct region *region)
{
	size_t index = region - heap.regions;
	struct range range = region_range(region);

	if (region_is_tracked(region)) {
		spin_lock(&pool.lock);
		cards_untrack(range);
		spin_unlock(&pool.lock);
	}
	bitmap_clear_range(heap.starts, (range.start - heap.base) >> heap.granule_shift,
			   (range.end - heap.base) >> heap.granule_shift);
	poison(range);

	spin_lock(&pool.lock);
	set_kind(region, REGION_FREE);
	region_set_dormant(region, 0);
	reset(region, 0, NULL);
	bitmap_clear_range(pool.used, index, index + 1);
	bitmap_set(pool.spare, index);
	WRITE_ONCE(heap.used_regions, heap.used_regions - 1);
	pool.spare_count++;
	if (index < pool.origin)
		pool.above_highest_free = max_size(pool.above_highest_free, index + 1);
	else
		pool.lowest_free = min_size(pool.lowest_free, index);
	spin_unlock(&pool.lock);
}

void regions_set_capacity(size_t bytes, size_t young_bytes, size_t limit)
{
	/* Spaces end in partly filled regions. Without room for those, every cycle would fault. */
	enum { PARTLY_FILLED = 4 };

	spin_lock(&pool.lock);
	pool.capacity = min_size((bytes >> heap.region_shift) + PARTLY_FILLED, heap.max_regions);
	/*
	 * Holes and a pause's copies take the heap a little past its capacity, again and again.
	 * Giving that back each time would not lower the peak.
	 */
	pool.tolerated = clamp_size(min_size(pool.capacity * 9 / 8, limit >> heap.region_shift),
				    pool.capacity, heap.max_regions);
	pool.young_regions = ((young_bytes + young_bytes / 4) >> heap.region_shift) + PARTLY_FILLED;
	spin_unlock(&pool.lock);
}

/* A spare region need not have its memory yet, so nothing goes wrong if the prefault is late. */
static void make_spare(size_t index)
{
	if (is_spare(index) || resident_regions() >= pool.capacity || !reach(index, 1))
		return;
	bitmap_set(pool.spare, index);
	pool.spare_count++;
	prefault_add(index);
}

/* The nearest free regions on one side of the origin. The next pause may need the first few. */
static void expect_side(size_t count, bool is_below, size_t urgent)
{
	size_t index = is_below ? find_below(1) : find_above(1);

	count = min_size(count, regions_available());
	for (size_t i = 0; i < count && index < pool.count; i++) {
		if (i < urgent)
			prefault_set_urgent(index);
		make_spare(index);
		index = is_below ? search_down(index, 1) : search_up(index + 1, 1);
	}
}

void regions_expect_growth(size_t old_count, size_t young_count)
{
	spin_lock(&pool.lock);
	expect_side(min_size(young_count, MOST_YOUNG_PREFAULTED), false, 0);
	expect_side(min_size(old_count, MOST_PREFAULTED - MOST_YOUNG_PREFAULTED), pool.origin, 2);
	spin_unlock(&pool.lock);
}

bool regions_trim_by(size_t bytes)
{
	spin_lock(&pool.lock);

	size_t most = max_size(bytes >> heap.region_shift, 1);
	size_t keep = max_size(left_of(resident_regions(), most), pool.tolerated);

	release_spares(keep);

	bool has_more = keep > pool.tolerated && pool.spare_count;

	spin_unlock(&pool.lock);
	return has_more;
}

void regions_trim(bool all)
{
	spin_lock(&pool.lock);
	release_spares(all ? 0 : pool.capacity);
	spin_unlock(&pool.lock);
}

void regions_release_pages(struct range pages)
{
	spin_lock(&pool.lock);
	barrier_must(pgc_barrier_release(heap.barrier, (void *)pages.start, range_size(pages)));
	spin_unlock(&pool.lock);
}

size_t regions_bytes_of(unsigned int kinds)
{
	size_t count = 0;

	for (size_t kind = REGION_EDEN; kind < ARRAY_SIZE(pool.of_kind); kind++)
		count += KIND(kind) & kinds ? READ_ONCE(pool.of_kind[kind]) : 0;
	return left_of(count << heap.region_shift,
		       kinds & KIND(REGION_OLD) ? READ_ONCE(heap.dormant_bytes) : 0);
}

struct region *region_next(const struct region *from, unsigned int kinds)
{
	struct range mapped = mapped_regions();
	size_t first = max_size(from - heap.regions, mapped.start);

	for_each_set_bit(index, pool.used, first, mapped.end)
		if (KIND(load_acquire(heap.regions[index].kind)) & kinds)
			return &heap.regions[index];
	return NULL;
}

struct region *region_claim(struct region **cursor, unsigned int kinds)
{
	struct region *from = READ_ONCE(*cursor), *region;

	do
		region = region_next(from, kinds);
	while (region && !compare_exchange(*cursor, &from, region + 1, __ATOMIC_SEQ_CST));
	return region;
}

void poison(struct range range)
{
	if (options.stress)
		memset(heap_memory(range.start), POISON_BYTE, range_size(range));
}
