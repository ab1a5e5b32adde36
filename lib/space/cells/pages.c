// SPDX-License-Identifier: MIT
#include "space/cells/pages.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cells/blocks.h"
#include "thread/workers.h"

#include <string.h>

/* Fewer idle bytes are not worth a search and a system call. */
#define FEW_IDLE (256 * KIB)
#define LEAST_READY (3 * OS_HUGE_PAGE_SIZE)
#define MOST_READY (24 * MIB)

enum {
	HINTS = 256,
	LARGE_SHARE = 16, /* of a region: what smaller cells leave unused does not matter */
	READY_SHARE = 48,
	SMALL_READY_SHARE = 12, /* of a heap in which that would be under LEAST_READY */
	CHUNK_PAGES = BARRIER_CHUNK / OS_PAGE_SIZE,
	/* One part in so many of what is released, and of what is reused, changes the leeway. */
	LEEWAY_GROWTH = 16,
	LEEWAY_DECAY = 2048,
	FILLED_CHUNKS = 3,
	FILLING_PAGES = 64, /* a chunk is no longer being filled after so many from others */
};

struct cell_pages cell_pages = { .limit = SIZE_MAX };

static struct pool {
	unsigned int holds;
	uint64_t *free;
	size_t regions;
	uint32_t hints[HINTS + 1]; /* no run of that length starts earlier, unless it includes */
	size_t lowest_freed; /* this page, or a later one that was freed since */
} pools[2]; /* the second has no cards */

/* The barrier's chunks that have been allocated from most lately, since the last pause. */
static struct {
	struct filled_chunk {
		size_t index, until; /* the second is a value of `pages` */
	} chunks[FILLED_CHUNKS];
	size_t pages;
	uint32_t since_collection;
} filling;

/*
 * Bytes beyond the capacity that may stay idle. Between large cells there are always gaps, and to
 * release them again and again would cost a fault for most pages that are allocated.
 */
static size_t leeway;

/* Pages that have been in a block since the kernel last had them. The others are zero. */
static uint64_t *touched;

static struct pool *pool_for(enum cell_scan scan)
{
	return &pools[!scan_has_cards(scan)];
}

static struct range pages_of(const struct region *region)
{
	struct range range = region_range(region);

	return (struct range){ page_number(range.start), page_number(range.end) };
}

static void add_idle(size_t bytes)
{
	WRITE_ONCE(cell_pages.idle, cell_pages.idle + bytes);
}

static void add_run(struct pool *pool, struct range pages)
{
	bitmap_set_range(pool->free, pages.start, pages.end);
	pool->lowest_freed = min_size(pool->lowest_freed, pages.start);
}

static bool add_regions(struct pool *pool, size_t count)
{
	struct region *first = regions_take_run(count, pool->holds);

	if (!first)
		return false;

	struct range pages = { pages_of(first).start, pages_of(first + count - 1).end };

	add_run(pool, (struct range){ max_size(pages.start, 1), pages.end });
	pool->regions += count;
	WRITE_ONCE(cells.page_limit, max_size(cells.page_limit, pages.end));
	return true;
}

bool cell_pages_open(size_t max)
{
	cell_pages.max = max;
	for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
		pools[i] = (struct pool){ .holds = HOLDS_FIXED | (i ? HOLDS_NO_POINTERS : 0),
					  .free = cell_page_bitmap() };
	touched = cell_page_bitmap();
	/* Many programs never fill the first region of either pool. */
	os_avoid_huge_pages((void *)heap.base,
			    min_size(2 * OS_HUGE_PAGE_SIZE, range_size(heap_range())));
	/* Its first page is never free, so it stays, and no cell can start there. */
	return !heap.lacks_table && add_regions(&pools[0], 1);
}

/* Returns whether any was touched. They must now go back to the kernel. */
static bool forget_touched(struct range pages)
{
	size_t count = bitmap_count(touched, pages.start, pages.end);

	bitmap_clear_range(touched, pages.start, pages.end);
	add_idle(-(count << OS_PAGE_SHIFT));
	return count;
}

/* Pages that were never touched take memory too, if they lie in a huge page. */
static void release_region(struct region *region, bool also_untouched)
{
	struct pool *pool = &pools[!region_is_tracked(region)];
	struct range pages = pages_of(region);

	if (bitmap_next_clear(pool->free, pages.start, pages.end) < pages.end) {
		for_each_set_run(run, pool->free, pages.start, pages.end)
			if (forget_touched(run) || also_untouched)
				regions_release_pages(memory_of_pages(run));
		return;
	}
	/* A barrier that watched the empty region would keep huge pages out of it. */
	forget_touched(pages);
	bitmap_clear_range(pool->free, pages.start, pages.end);
	pool->regions--;
	region_free(region);
	regions_trim(true);
}

/* From the top down, since the lowest pages are the first to be used again. */
void cell_pages_release(size_t size, size_t most)
{
	size_t keep = max_size(left_of(size, cell_pages.bytes), left_of(cell_pages.idle, most));

	for (struct region *region = region_of(page_address(cells.page_limit) - 1) + 1;
	     region-- > heap.regions && (cell_pages.idle > keep || !size);)
		if (region->kind == REGION_OLD)
			release_region(region, !size);
}

/* The heap passes its capacity a little, again and again. To follow would not lower the peak. */
void cell_pages_trim(size_t most)
{
	size_t tolerated = min_size(cell_pages.budget.capacity / 8 * 9 + leeway,
				    cell_pages.budget.comfortable);

	if (cell_pages.bytes + cell_pages.idle > tolerated && cell_pages.idle > tolerated / 8)
		cell_pages_release(tolerated, most);
}

/* The lowest run, so that the same memory is used again while the cache has it. */
static struct range find_run(struct pool *pool, size_t unit, size_t most)
{
	size_t limit = cells.page_limit;

	for (size_t i = 1; pool->lowest_freed != SIZE_MAX && i <= HINTS; i++)
		pool->hints[i] = min_size(pool->hints[i], left_of(pool->lowest_freed, i));
	pool->lowest_freed = SIZE_MAX;

	size_t hinted = min_size(unit, HINTS);
	bool is_first = true;

	for (size_t first = pool->hints[hinted], end;; first = end) {
		first = bitmap_next_set(pool->free, first, limit);
		if (is_first)
			pool->hints[hinted] = first;
		if (first + unit > limit)
			return (struct range){ 0 };
		end = bitmap_next_clear(pool->free, first, min_size(first + most, limit));
		if (end - first >= unit)
			return (struct range){ first, end - (end - first) % unit };
		is_first &= end - first < hinted;
	}
}

/*
 * No forecast knows which pool will lack pages, so a small share is always kept ready. More only up
 * to heap-min: beyond that, a wrong guess would raise the peak.
 */
void cell_pages_expect_growth(size_t bytes)
{
	size_t resident = cell_pages.bytes + cell_pages.idle;
	size_t far_from_limit = left_of(cell_pages.budget.comfortable / 2, resident);
	size_t least =
		min_size(min_size(resident / SMALL_READY_SHARE, LEAST_READY), far_from_limit);
	size_t ready = clamp_size(resident / READY_SHARE, least, MOST_READY);
	size_t lacking = min_size(max_size(left_of(bytes, cell_pages.idle), MOST_READY),
				  left_of(options.heap_min, resident));

	if (workers_count() == 1 || !heap.collections)
		return;
	regions_expect_growth(max_size(lacking, ready) >> heap.region_shift, 0);
	workers_prefault();
}

/*
 * Where the pools take turns, a large cell may leave the rest of a region unused. So the one that
 * costs nothing until it is touched grows in steps that keep the turns few.
 */
static bool grow(struct pool *pool, size_t pages)
{
	size_t count = align_up(pages << OS_PAGE_SHIFT, heap.region_size) >> heap.region_shift;

	if (pool == &pools[1] && pages << OS_PAGE_SHIFT > heap.region_size / LARGE_SHARE &&
	    pool->regions / 4 > count && add_regions(pool, pool->regions / 4))
		return true;
	if (add_regions(pool, count)) {
		cell_pages_expect_growth(0);
		return true;
	}
	cell_pages_release(0, SIZE_MAX);
	return add_regions(pool, count);
}

static void zero_touched(struct range pages)
{
	for_each_set_run(run, touched, pages.start, pages.end) {
		cell_pages_expect_stores(run);
		cells_zero(memory_of_pages(run));
	}
}

/* Eden may be of other bins than the listed holes, and would then lose its pages in every round. */
static size_t capacity_with_holes(void)
{
	size_t capacity = cell_pages.budget.capacity;

	return min_size(capacity + min_size(cell_space.listed + FEW_IDLE, capacity / 8) + leeway,
			max_size(capacity, cell_pages.budget.comfortable));
}

/* Past the capacity, fresh pages take the place of idle ones that did not serve. */
static void release_unfit(void)
{
	size_t idle = cell_pages.idle;

	cell_pages_release(capacity_with_holes(), SIZE_MAX);
	leeway = min_size(leeway + (idle - cell_pages.idle) / LEEWAY_GROWTH,
			  cell_pages.budget.capacity / 3);
}

static void occupy(struct pool *pool, struct range pages, bool zeroes)
{
	size_t reused = bitmap_count(touched, pages.start, pages.end);

	if (zeroes)
		zero_touched(pages);
	bitmap_clear_range(pool->free, pages.start, pages.end);
	add_idle(-(reused << OS_PAGE_SHIFT));
	WRITE_ONCE(cell_pages.bytes, cell_pages.bytes + (range_size(pages) << OS_PAGE_SHIFT));
	cell_pages.pointer_free += pool == &pools[1] ? range_size(pages) << OS_PAGE_SHIFT : 0;
	leeway = left_of(leeway, (reused << OS_PAGE_SHIFT) / LEEWAY_DECAY);
	if (reused == range_size(pages))
		return;
	bitmap_set_range(touched, pages.start, pages.end);
	if (cell_pages.idle > max_size(FEW_IDLE, cell_pages.budget.capacity / 32))
		release_unfit();
}

static size_t pages_left(void)
{
	return left_of(cell_pages_allowed(), cell_pages.bytes) >> OS_PAGE_SHIFT;
}

struct range cell_pages_take(enum cell_scan scan, size_t unit, size_t most, bool zeroes)
{
	struct pool *pool = pool_for(scan);

	ASSERT(unit);
	most = min_size(most, pages_left());
	if (most < unit)
		return (struct range){ 0 };

	struct range pages = find_run(pool, unit, most);

	if (!pages.end && grow(pool, unit))
		pages = find_run(pool, unit, most);
	if (pages.end)
		occupy(pool, pages, zeroes);
	return pages;
}

bool cell_pages_take_at(enum cell_scan scan, struct range pages)
{
	struct pool *pool = pool_for(scan);

	if (range_size(pages) > pages_left() || pages.end > cells.page_limit ||
	    bitmap_next_clear(pool->free, pages.start, pages.end) < pages.end)
		return false;
	occupy(pool, pages, true);
	return true;
}

void cell_pages_free(enum cell_scan scan, struct range pages)
{
	struct pool *pool = pool_for(scan);
	size_t bytes = range_size(pages) << OS_PAGE_SHIFT;

	memset(&cells.pages[pages.start], 0, range_size(pages) * sizeof(*cells.pages));
	bitmap_clear_range(cells.permanent_blocks, pages.start, pages.end);
	bitmap_clear_range(cells.client_blocks, pages.start, pages.end);
	if (unlikely(cells.filled_page_count)) {
		WRITE_ONCE(cells.filled_page_count,
			   cells.filled_page_count -
				   bitmap_count(cells.filled_pages, pages.start, pages.end));
		bitmap_clear_range(cells.filled_pages, pages.start, pages.end);
	}
	add_run(pool, pages);
	WRITE_ONCE(cell_pages.bytes, cell_pages.bytes - bytes);
	cell_pages.pointer_free -= pool == &pools[1] ? bytes : 0;
	add_idle(bytes);
}

/* Returns whether it was being filled already. */
static bool note_filling(size_t chunk, size_t pages)
{
	struct filled_chunk *found = filling.chunks;

	if (filling.since_collection != heap.collections)
		filling = (typeof(filling)){ .since_collection = heap.collections };
	for (size_t i = 0; i < FILLED_CHUNKS && found->index != chunk; i++)
		if (filling.chunks[i].index == chunk || filling.chunks[i].until < found->until)
			found = &filling.chunks[i];

	bool was_filled = found->index == chunk && found->until > filling.pages;

	filling.pages += pages;
	*found = (struct filled_chunk){ chunk, filling.pages + FILLING_PAGES };
	return was_filled;
}

uintptr_t cell_pages_next_filled_chunk(uintptr_t address)
{
	uintptr_t first = UINTPTR_MAX;

	for (size_t i = 0; i < FILLED_CHUNKS && filling.since_collection == heap.collections; i++) {
		uintptr_t start = page_address(filling.chunks[i].index * CHUNK_PAGES);

		if (filling.chunks[i].until > filling.pages && start >= address)
			first = min_size(first, start);
	}
	return first;
}

/* A chunk that is not watched must be scanned whole, which costs less than a fault a page. But it
 * is the pause that scans, so where that is long, most of the chunk must be of use. */
static void unwatch_if_roomy(size_t first)
{
	struct range pages = { first, min_size(first + CHUNK_PAGES, cells.page_limit) };
	size_t usable = bitmap_count(pools[0].free, pages.start, pages.end) +
			bitmap_count(cells.listed_blocks, pages.start, pages.end);
	size_t most = min_size(heap.region_size, BARRIER_CHUNK) / OS_PAGE_SIZE;

	if (usable >= (cell_pages.spares_scans ? most / 3 * 2 : most / 4) &&
	    barrier_open_pages(heap.barrier, page_address(first)) < usable / 2)
		cards_expect_stores(memory_of_pages(pages));
}

void cell_pages_expect_stores(struct range pages)
{
	if (!region_is_tracked(region_of(page_address(pages.start))) ||
	    !barrier_fault_cost(heap.barrier))
		return;
	for (size_t chunk = pages.start / CHUNK_PAGES; chunk * CHUNK_PAGES < pages.end; chunk++) {
		struct range whole = { chunk * CHUNK_PAGES, (chunk + 1) * CHUNK_PAGES };

		if (!note_filling(chunk, range_size(range_overlap(pages, whole))))
			unwatch_if_roomy(whole.start);
	}
}
