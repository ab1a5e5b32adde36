/* SPDX-License-Identifier: MIT */
/*
 * Hands out regions, and their memory back to the kernel. Callers hold the heap lock, or are the
 * workers of a pause or of a background slice, who may call at the same time.
 */
#pragma once
#include "heap/heap.h"

void regions_open(void);

/*
 * Both return NULL at heap-max, or if the heap cannot grow. A region's memory holds anything; its
 * side tables are clear.
 */
struct region *region_take(enum region_kind kind, unsigned int holds);
/* Adjacent regions whose first `size` bytes are zero. A reclaim candidate lies among the young. */
struct region *region_take_large(size_t size, unsigned int holds, bool is_reclaim_candidate);

/*
 * Adjacent old regions, for a space that keeps within heap-max by itself; or NULL. They are never
 * the heap's last, so the address just past them lies in heap_range().
 */
struct region *regions_take_run(size_t count, unsigned int holds);
/* In a pause that has harvested: objects are about to be copied into this old region. */
void region_expect_stores(struct region *region);
/*
 * In such a pause, before its workers start. What the last few copied into the region may point to
 * what stayed young, and updating that slot would split the huge page for good.
 */
void region_expect_updates(struct region *region);
/* Tells both whether the collector is likely to write to only a few pages. */
void regions_expect_few_stores(bool are_few);

/* Under the heap lock, with slices excluded: no pause is to scan this new, empty large object. */
void region_watch_large(const struct region *region);

/* Makes a young region old where it is, or the reverse. */
void region_convert(struct region *region, enum region_kind kind);

/* The region must have no marks. */
void region_free(struct region *region);

/*
 * Free regions keep their memory only while the heap, with them, is no larger than `bytes`; or for
 * regions_trim_by an eighth more, within `limit`. Old regions leave that of `young_bytes` alone.
 */
void regions_set_capacity(size_t bytes, size_t young_bytes, size_t limit);
/* Queues so many of the regions that will be taken next; see heap/prefault.h. */
void regions_expect_growth(size_t old_count, size_t young_count);
/* Gives back the memory of the free regions beyond that capacity, or of all. */
void regions_trim(bool all);
/* The first for about so many bytes, since others wait meanwhile. Returns whether more is left. */
bool regions_trim_by(size_t bytes);

/* Gives back pages of a region in use, which hold no object. */
void regions_release_pages(struct range pages);

/* Exempts these bytes of the region from heap-max, in place of any that were. */
void region_set_dormant(struct region *region, size_t bytes);

/* Once the heap has failed to grow, only those that are mapped count, until it grows again. */
size_t regions_available(void);

/* Without dormant bytes. */
size_t regions_bytes_of(unsigned int kinds);

/* The first region of these kinds, in address order, that is `from` or after it; or NULL. */
struct region *region_next(const struct region *from, unsigned int kinds);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_region(region, kinds)                                         \
	for (struct region *region = region_next(heap.regions, kinds); region; \
	     (region) = region_next((region) + 1, kinds))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Shares that walk among threads. *cursor starts as heap.regions. */
struct region *region_claim(struct region **cursor, unsigned int kinds);

/* In stress mode, overwrites freed memory so that a stale pointer shows. */
void poison(struct range range);
