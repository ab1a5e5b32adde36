// SPDX-License-Identifier: MIT
#include "heap/regions.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/dumps.h"
#include "heap/object.h"
#include "heap/prefault.h"
#include "os/spinlock.h"

#include <string.h>

enum {
	POISON_BYTE = 0xdb, /* odd, and no address */
	QUARANTINE_COLLECTIONS = 4,
	MOST_YOUNG_PREFAULTED = 8,
};

static struct {
	struct spinlock lock; /* also serialises the calls to the barrier */
	size_t count;
	uint64_t *used, *spare; /* spare: free, but with its memory */
	size_t spare_count, capacity, young_regions;
	size_t tolerated; /* so many may keep their memory, once they have needed it */
	size_t of_kind[REGION_LARGE_TAIL + 1];
	size_t lowest_free, above_highest_free; /* bounds on where a search can succeed */
	size_t gap_start, gap_end; /* the regions in between were never used */
} pool;

bool regions_open(void)
{
	pool.count = heap.reserved >> heap.region_shift;
	pool.above_highest_free = pool.gap_end = pool.count;
	dumps_open();
	heap.regions = os_map(pool.count * sizeof(struct region));
	pool.used = os_map(bitmap_bytes(pool.count));
	pool.spare = os_map(bitmap_bytes(pool.count));
	return heap.regions && pool.used && pool.spare;
}

void regions_close(void)
{
	os_unmap(heap.regions, pool.count * sizeof(struct region));
	os_unmap(pool.used, bitmap_bytes(pool.count));
	os_unmap(pool.spare, bitmap_bytes(pool.count));
	prefault_cancel(0, pool.count);
	memset(&pool, 0, sizeof(pool));
}

static struct range span(size_t first, size_t count)
{
	uintptr_t start = region_range(&heap.regions[first]).start;

	return (struct range){ start, start + (count << heap.region_shift) };
}

/* The spare region that is nearest to the gap, and so the last to be wanted again. */
static size_t least_wanted_spare(void)
{
	size_t index = bitmap_last_set(pool.spare, 0, pool.gap_start);

	return index < pool.gap_start ? index :
					bitmap_next_set(pool.spare, pool.gap_end, pool.count);
}

static size_t charged_regions(void)
{
	return READ_ONCE(heap.used_regions) - (READ_ONCE(heap.dormant_bytes) >> heap.region_shift);
}

size_t regions_available(void)
{
	return min_size(heap.max_regions - charged_regions(),
			pool.count - READ_ONCE(heap.used_regions));
}

void region_set_dormant(struct region *region, size_t bytes)
{
	WRITE_ONCE(heap.dormant_bytes, heap.dormant_bytes + bytes - region->dormant_bytes);
	region->dormant_bytes = bytes;
}

static void release_spares(size_t keep_regions)
{
	while (pool.spare_count && charged_regions() + pool.spare_count > keep_regions) {
		size_t excess = charged_regions() + pool.spare_count - keep_regions;
		size_t first = least_wanted_spare(), count = 1;

		while (count < excess && first && bitmap_test(pool.spare, first - 1))
			first--, count++;
		while (count < excess && first + count < pool.count &&
		       bitmap_test(pool.spare, first + count))
			count++;

		struct range range = span(first, count);

		prefault_cancel(first, count);
		/* What is neither used nor spare must read as zero. */
		ASSERT(pgc_barrier_release(heap.barrier, (void *)range.start, range_size(range)) ==
		       0);
		heap_discard_tables(range);
		bitmap_clear_range(pool.spare, first, first + count);
		pool.spare_count -= count;
	}
}

/* Past the capacity, a fresh region takes the place of a spare one. */
static void release_spare_for_fresh(void)
{
	release_spares(clamp_size(charged_regions() + pool.spare_count - 1, pool.capacity,
				  pool.tolerated));
}

static void set_kind(struct region *region, enum region_kind kind)
{
	WRITE_ONCE(pool.of_kind[region->kind], pool.of_kind[region->kind] - 1);
	WRITE_ONCE(pool.of_kind[kind], pool.of_kind[kind] + 1);
	/* Release: workers walk the regions while others are taken. */
	store_release(region->kind, kind);
}

struct range regions_never_used(void)
{
	size_t start = READ_ONCE(pool.gap_start);

	return span(start, left_of(READ_ONCE(pool.gap_end), start));
}

static void leave_gap(size_t index)
{
	if (index == pool.gap_start && index < pool.gap_end)
		WRITE_ONCE(pool.gap_start, index + 1);
	else if (index > pool.gap_start && index < pool.gap_end)
		WRITE_ONCE(pool.gap_end, index);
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
	leave_gap(index);
	dumps_follow(regions_never_used(), 0);
	/* A late touch would dirty its cards. */
	if (KIND(kind) & OLD_KINDS)
		prefault_cancel(index, 1);
	return was_spare;
}

/* The first of `count` adjacent free regions, as low as can be; or pool.count. */
static size_t find_low(size_t count)
{
	size_t first = pool.lowest_free =
		bitmap_next_clear(pool.used, pool.lowest_free, pool.count);

	while (first + count <= pool.count) {
		size_t taken = bitmap_next_set(pool.used, first, first + count);

		if (taken == first + count)
			return first;
		first = bitmap_next_clear(pool.used, taken, pool.count);
	}
	return pool.count;
}

static bool is_in_quarantine(size_t index)
{
	return bitmap_test(pool.spare, index) &&
	       heap.collections - heap.regions[index].changed_hands_at < QUARANTINE_COLLECTIONS;
}

/* The same, as high as can be. Some region must be free. */
static size_t find_high(size_t count)
{
	size_t first = pool.count;

	while (bitmap_test(pool.used, pool.above_highest_free - 1))
		pool.above_highest_free--;
	for (size_t index = pool.above_highest_free, free = 0; index--;) {
		free = bitmap_test(pool.used, index) ? 0 : free + 1;
		if (free < count)
			continue;
		first = index;
		/* Poison shows only until its memory is used again. */
		if (!options.stress || !is_in_quarantine(index))
			break;
	}
	return first;
}

/* Fresh memory is dear, so what a shrunken eden has left comes first, from its far end. */
static size_t find_for_old(void)
{
	size_t index = find_low(1);
	size_t young = pool.of_kind[REGION_EDEN] + pool.of_kind[REGION_SURVIVOR];

	if (bitmap_test(pool.spare, index) || young + pool.spare_count <= pool.young_regions ||
	    !pool.spare_count)
		return index;
	return bitmap_next_set(pool.spare, index < pool.gap_start ? index : pool.gap_end,
			       pool.count);
}

struct region *region_take(enum region_kind kind, unsigned int holds)
{
	struct region *region = NULL;

	spin_lock(&pool.lock);
	if (regions_available()) {
		size_t index = KIND(kind) & YOUNG_KINDS ? find_high(1) : find_for_old();

		region = &heap.regions[index];
		if (!occupy(index, kind, holds, NULL))
			release_spare_for_fresh();
		if (region_is_tracked(region))
			cards_track(region_range(region));
	}
	spin_unlock(&pool.lock);
	return region;
}

struct region *regions_take_run(size_t count, unsigned int holds)
{
	spin_lock(&pool.lock);
	size_t first = find_low(count);

	for (size_t i = 0; first < pool.count && i < count; i++)
		occupy(first + i, REGION_OLD, holds, NULL);
	if (first < pool.count && region_is_tracked(&heap.regions[first]))
		cards_track(span(first, count));
	spin_unlock(&pool.lock);
	return first < pool.count ? &heap.regions[first] : NULL;
}

static void occupy_large(size_t first, size_t count, size_t size, unsigned int holds)
{
	struct range range = span(first, count);

	for (size_t i = 0; i < count; i++) {
		size_t offset = i << heap.region_shift;

		if (occupy(first + i, i ? REGION_LARGE_TAIL : REGION_LARGE, holds,
			   &heap.regions[first]))
			memset(heap_word(range.start + offset), 0,
			       min_size(size - offset, heap.region_size));
	}
	release_spares(pool.capacity);
	if (region_is_tracked(&heap.regions[first]))
		cards_track(range);
}

struct region *region_take_large(size_t size, unsigned int holds, bool on_probation)
{
	size_t count = align_up(size, heap.region_size) >> heap.region_shift;

	spin_lock(&pool.lock);

	size_t first = pool.count;

	if (count <= regions_available())
		first = on_probation ? find_high(count) : find_low(count);
	if (first < pool.count) {
		occupy_large(first, count, size, holds);
		heap.regions[first].on_probation = on_probation;
	}
	spin_unlock(&pool.lock);
	return first < pool.count ? &heap.regions[first] : NULL;
}

void region_expect_stores(struct region *region)
{
	if (!region_is_tracked(region) || READ_ONCE(region->unwatched_until) > heap.collections)
		return;
	spin_lock(&pool.lock);
	WRITE_ONCE(region->unwatched_until, heap.collections + 1);
	cards_unwatch(region_range(region));
	spin_unlock(&pool.lock);
}

void region_watch_large(const struct region *region)
{
	uintptr_t start = region_range(region).start;
	struct range range = { start,
			       start + align_up(GRANULE + region->large_size, heap.region_size) };

	if (!region_is_tracked(region))
		return;
	barrier_watch_now(heap.barrier, (void *)start, range_size(range));
	bitmap_clear_range(cards.remembered, card_of(range.start), card_of(range.end));
}

void region_convert(struct region *region, enum region_kind kind)
{
	spin_lock(&pool.lock);
	region->holds = 0;
	set_kind(region, kind);
	if (region_is_tracked(region))
		cards_track(region_range(region));
	spin_unlock(&pool.lock);
}

void region_free(struct region *region)
{
	size_t index = region - heap.regions;
	struct range range = region_range(region), granules = region_granules(region);

	if (region_is_tracked(region)) {
		spin_lock(&pool.lock);
		cards_untrack(range);
		spin_unlock(&pool.lock);
	}
	bitmap_clear_range(heap.starts, granules.start, granules.end);
	poison(range);

	spin_lock(&pool.lock);
	set_kind(region, REGION_FREE);
	region_set_dormant(region, 0);
	reset(region, 0, NULL);
	bitmap_clear_range(pool.used, index, index + 1);
	bitmap_set(pool.spare, index);
	WRITE_ONCE(heap.used_regions, heap.used_regions - 1);
	pool.spare_count++;
	pool.lowest_free = min_size(pool.lowest_free, index);
	pool.above_highest_free = max_size(pool.above_highest_free, index + 1);
	spin_unlock(&pool.lock);
}

void regions_set_capacity(size_t bytes, size_t young_bytes, size_t limit)
{
	/* Spaces end in partly filled regions. Without room for those, every cycle would fault. */
	enum { PARTLY_FILLED = 4 };

	pool.capacity = min_size((bytes >> heap.region_shift) + PARTLY_FILLED, heap.max_regions);
	/*
	 * Holes and a pause's copies take the heap a little past its capacity, again and again.
	 * Giving that back each time would not lower the peak.
	 */
	pool.tolerated = clamp_size(min_size(pool.capacity * 9 / 8, limit >> heap.region_shift),
				    pool.capacity, heap.max_regions);
	pool.young_regions = ((young_bytes + young_bytes / 4) >> heap.region_shift) + PARTLY_FILLED;
}

/* A spare region need not have its memory yet, so nothing goes wrong if the prefault is late. */
static void make_spare(size_t index)
{
	if (bitmap_test(pool.spare, index) || charged_regions() + pool.spare_count >= pool.capacity)
		return;
	bitmap_set(pool.spare, index);
	pool.spare_count++;
	leave_gap(index);
	prefault_add(index);
}

void regions_expect_growth(size_t old_count, size_t young_count)
{
	spin_lock(&pool.lock);
	young_count = min_size(young_count, min_size(regions_available(), MOST_YOUNG_PREFAULTED));
	for (size_t index = pool.above_highest_free; young_count; index--)
		if (!bitmap_test(pool.used, index - 1)) {
			make_spare(index - 1);
			young_count--;
		}
	old_count = min_size(
		old_count, min_size(regions_available(), MOST_PREFAULTED - MOST_YOUNG_PREFAULTED));
	for (size_t index = pool.lowest_free, i = 0; i < old_count; index++, i++) {
		index = bitmap_next_clear(pool.used, index, pool.count);
		if (i < 2)
			prefault_set_urgent(index);
		make_spare(index);
	}
	spin_unlock(&pool.lock);
}

bool regions_trim_by(size_t bytes)
{
	spin_lock(&pool.lock);

	size_t most = max_size(bytes >> heap.region_shift, 1);
	size_t keep = max_size(left_of(charged_regions() + pool.spare_count, most), pool.tolerated);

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
	ASSERT(pgc_barrier_release(heap.barrier, (void *)pages.start, range_size(pages)) == 0);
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
	size_t gap_start = READ_ONCE(pool.gap_start), gap_end = READ_ONCE(pool.gap_end);

	for (size_t index = from - heap.regions;; index++) {
		if (index < gap_start)
			index = bitmap_next_set(pool.used, index, gap_start);
		if (index >= gap_start)
			index = bitmap_next_set(pool.used, max_size(index, gap_end), pool.count);
		if (index == pool.count)
			return NULL;
		if (KIND(load_acquire(heap.regions[index].kind)) & kinds)
			return &heap.regions[index];
	}
}

struct region *region_claim(struct region **cursor, unsigned int kinds)
{
	struct region *from = READ_ONCE(*cursor), *region;

	do
		region = region_next(from, kinds);
	while (region && !__atomic_compare_exchange_n(cursor, &from, region + 1, false,
						      __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
	return region;
}

void poison(struct range range)
{
	if (options.stress)
		memset(heap_word(range.start), POISON_BYTE, range_size(range));
}
