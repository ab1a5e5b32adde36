// SPDX-License-Identifier: MIT
#include "space/cells/cache.h"
#include "event/debugger.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cells/blocks.h"
#include "space/cells/pages.h"
#include "space/sampler.h"
#include "thread/background.h"
#include "thread/world.h"

#include <string.h>

#define MAX_SURPLUS (256 * KIB)
#define MAX_HIDDEN_SURPLUS (2 * MIB)
/* Calling memset costs more than a loop does for so few bytes. */
#define SHORT_HOLE ((size_t)256)
#define ZEROED_PIECE KIB

enum { MAX_CLAIMS = 5 };

__thread struct cell_cache *cell_cache;

/* Only ever added to. One without an owner keeps its holes for the next. */
static struct cell_cache *caches;

/* Those that have a bin in use, or are orphans. A pause visits no others. */
static struct cell_cache *used_caches;

static size_t freed_under_lock; /* bytes, ever */

/*
 * What one thread frees must serve another even if no collection ever comes, so there are shared
 * lists, under the heap lock. The second word of a list's first cell links it to the next list.
 */
static struct {
	uintptr_t lists[CELL_BINS];
	bool is_in_use;
} shared;

PUBLISH_CONSTANT(CELL_LINK_KEY);
PUBLISH_VARIABLE("cell_caches", caches);
PUBLISH_VARIABLE("shared_cells", shared.lists);

static uintptr_t *links_of(uintptr_t freed_cell)
{
	return heap_memory(freed_cell);
}

static bool is_permanent(unsigned int bin)
{
	return cells.kinds[bin / CELL_CLASSES].is_permanent;
}

/* Under the heap lock. A link that the program has overwritten may end the list. */
static void destroy_list(uintptr_t cell)
{
	for (uintptr_t next; cell_bit(cells.used, cell); cell = next) {
		next = flip_link(*links_of(cell));
		cell_destroy(cell_around(cell));
	}
}

static struct cell_cache *find_spare(void)
{
	struct cell_cache *cache = caches;

	while (cache && cache->has_owner)
		cache = cache->next;
	if (!cache && (cache = os_map(sizeof(*cache)))) {
		cache->next = caches;
		store_release(caches, cache);
	}
	return cache;
}

bool cell_cache_adopt(void)
{
	if (!cell_cache && !(cell_cache = find_spare()))
		return false;
	cell_cache->has_owner = true;
	cell_cache_show();
	return true;
}

void cell_cache_abandon(void)
{
	if (cell_cache)
		cell_cache->has_owner = false;
	cell_cache = NULL;
	cursors_hide();
}

/* The owner is busy or holds the heap lock, so no pause comes between the steps. */
static no_inline void list_as_used(struct cell_cache *cache)
{
	cache->is_listed = true;
	cache->next_used = READ_ONCE(used_caches);
	while (!compare_exchange(used_caches, &cache->next_used, cache, __ATOMIC_RELEASE))
		;
}

static force_inline void use_bin(unsigned int bin)
{
	if (unlikely(!cell_cache->is_listed))
		list_as_used(cell_cache);
	bitmap_set(cell_cache->in_use, bin);
}

/* So a stale pointer cannot lead the marker into memory that was never cleared. */
static void retire(struct cell_cursor *cursor)
{
	struct pgc_cursor hole = cursor->hole;

	if (hole.top < hole.end && cell_bit(cells.young, hole.top))
		cell_unclaim(cell_granules((struct range){ hole.top, hole.end }));
	for (size_t block = cursor->block, searched = cursor->searched; block;
	     block = cells.blocks[block].next, searched = 0) {
		struct range rest = block_granules(block);

		rest.start += searched;
		cell_unclaim(rest);
		cells.blocks[block].is_claimed = false;
	}
	*cursor = (struct cell_cursor){ .claims = left_of(cursor->claims, 2) };
}

void cell_caches_retire(void)
{
	if (shared.is_in_use)
		memset(&shared, 0, sizeof(shared));
	for (; used_caches; used_caches = used_caches->next_used) {
		struct cell_cache *cache = used_caches;

		cache->is_listed = false;
		for_each_set_bit(bin, cache->in_use, 0, CELL_BINS) {
			if (is_permanent(bin))
				destroy_list(cache->cursors[bin].freed);
			retire(&cache->cursors[bin]);
			bitmap_clear(cache->in_use, bin);
		}
		if (cache->is_orphan)
			cache->has_owner = cache->is_orphan = false;
	}
}

/*
 * The other threads may have been between two stores to a cursor, so nobody allocates from those
 * before the next pause. Their order in find_hole lets that take back all that was not allocated.
 */
void cell_caches_fork_child(void)
{
	used_caches = NULL;
	for (struct cell_cache *cache = caches; cache; cache = cache->next) {
		cache->is_orphan |= cache != cell_cache && cache->has_owner;
		list_as_used(cache);
	}
}

void cell_count_frees(size_t *freed_bytes, size_t *reused_bytes)
{
	*freed_bytes = READ_ONCE(freed_under_lock);
	*reused_bytes = 0;
	for (const struct cell_cache *cache = load_acquire(caches); cache; cache = cache->next) {
		*freed_bytes += READ_ONCE(cache->freed_bytes);
		*reused_bytes += READ_ONCE(cache->reused_bytes);
	}
}

static force_inline void set_hole(struct cell_cursor *cursor, uintptr_t top, size_t size)
{
	WRITE_ONCE(cursor->hole.end, 0);
	store_release(cursor->hole.top, top);
	store_release(cursor->hole.end, top + size);
}

static force_inline uintptr_t take_freed(struct cell_cursor *cursor, size_t size)
{
	struct cell_cache *cache = cell_cache;
	uintptr_t cell = cursor->freed;

	WRITE_ONCE(cursor->freed, flip_link(*links_of(cell)));
	/* Release, here and in give_back: the list is whole at a fork. */
	store_release(*links_of(cell), 0);
	WRITE_ONCE(cache->reused_bytes, cache->reused_bytes + size);
	cache->surplus = left_of(cache->surplus, size);
	return cell;
}

static no_inline void reuse_freed(struct cell_cursor *cursor, size_t size)
{
	set_hole(cursor, take_freed(cursor, size), size);
}

/*
 * The next block is fetched while the program fills this one. For a longer piece memset would use a
 * string instruction, which is slow to start. Cells without pointers are seldom filled at once.
 */
static no_inline void zero_and_fetch_ahead(struct range rest)
{
	for (; rest.start < rest.end; rest.start += ZEROED_PIECE) {
		cells_zero((struct range){ rest.start,
					   min_size(rest.start + ZEROED_PIECE, rest.end) });
		for (size_t line = 0; line < ZEROED_PIECE; line += CACHE_LINE)
			prefetch(rest.start + OS_PAGE_SIZE + line);
	}
}

static force_inline void zero_hole(uintptr_t start, size_t size, const struct cell_bin *bin)
{
	typedef uint64_t pair __attribute__((vector_size(16), aligned(8)));

	if (size > SHORT_HOLE || unlikely(options.audit)) {
		(bin->scan == SCAN_NONE ? cells_zero : zero_and_fetch_ahead)(
			(struct range){ start, start + size });
		return;
	}
	/* Volatile, or the compiler would call memset after all. */
	for (uintptr_t at = start + size % sizeof(pair); at < start + size; at += sizeof(pair))
		*(volatile pair *)heap_memory(at) = (pair){ 0 };
	*(uint64_t *)heap_memory(start) = 0;
}

static no_inline size_t cut_near_point(struct cell_cursor *cursor, size_t granules, size_t cell,
				       bool may_sample)
{
	size_t before =
		cursor->ends_at_point ? 0 : sampler_pass(granules * CELL_GRANULE) / CELL_GRANULE;

	ASSERT(cell);
	if (before == granules)
		return granules;
	cursor->ends_at_point = before >= cell || !may_sample;
	if (cursor->ends_at_point)
		return before - before % cell;
	sampler.is_due = true;
	return cell;
}

/*
 * How many of a hole's granules the cursor may have while the sampler is on: the cells before a
 * point, or else the cell that has it. Only a caller that goes on to record the sample gets that.
 */
static force_inline size_t cut_at_point(struct cell_cursor *cursor, size_t granules, size_t cell,
					bool may_sample)
{
	if (likely(!cursor->ends_at_point && sampler_skip(granules * CELL_GRANULE)))
		return granules;
	return cut_near_point(cursor, granules, cell, may_sample);
}

static force_inline bool find_hole(struct cell_cursor *cursor, const struct cell_bin *bin,
				   bool may_sample)
{
	if (unlikely(cursor->freed)) {
		if (sampler_is_on() &&
		    !cut_at_point(cursor, bin->granules, bin->granules, may_sample))
			return false;
		reuse_freed(cursor, bin->granules * CELL_GRANULE);
		return true;
	}
	while (cursor->block) {
		const uint64_t *claimed = &cells.young[(size_t)cursor->block * PAGE_WORDS];
		size_t first = bitmap_next_bit(claimed, cursor->searched, bin->span, 0);

		if (first == bin->span) {
			struct cell_cursor next = { .block = cells.blocks[cursor->block].next,
						    .claims = cursor->claims };

			/* Release: all of its cells are cleared, and the marker may scan them. */
			store_release(cells.blocks[cursor->block].is_claimed, false);
			/* In one store, or a fork could pair the new block with the old search. */
			store_release(cursor->place, next.place);
			continue;
		}

		/* Poison shows only until its memory is zeroed. */
		size_t end = unlikely(options.stress) ?
				     first + bin->granules :
				     bitmap_next_bit(claimed, first, bin->span, ALL_BITS);

		if (sampler_is_on()) {
			end = first + cut_at_point(cursor, end - first, bin->granules, may_sample);
			if (end == first)
				return false;
		}

		uintptr_t top = page_address(cursor->block) + first * CELL_GRANULE;

		if (cells.kinds[bin->kind].is_cleared)
			zero_hole(top, (end - first) * CELL_GRANULE, bin);
		set_hole(cursor, top, (end - first) * CELL_GRANULE);
		store_release(cursor->searched, end);
		return true;
	}
	return false;
}

static force_inline uintptr_t next_cell(unsigned int index, uint32_t shape, bool may_sample)
{
	struct cell_cursor *cursor = &cell_cache->cursors[index];
	const struct cell_bin *bin = &cells.bins[index];

	if (cursor->hole.top == cursor->hole.end && !find_hole(cursor, bin, may_sample))
		return 0;

	uintptr_t cell = cursor->hole.top;

	if (bin->has_shapes)
		WRITE_ONCE(*cell_shape(cell), shape);
	store_release(cursor->hole.top, cell + bin->granules * CELL_GRANULE);
	return cell;
}

uintptr_t cell_cache_next(unsigned int bin, uint32_t shape)
{
	return next_cell(bin, shape, true);
}

static force_inline void *hand_out(uintptr_t cell)
{
	/* From here on only this very value keeps the cell alive. */
	__asm__ volatile("" : "+r"(cell));
	cursors_set_busy(false);
	return (void *)cell;
}

/* Apart, since it saves many registers. */
static no_inline void *take_from_hole(unsigned int bin, uint32_t shape)
{
	return hand_out(next_cell(bin, shape, false));
}

void *cell_cache_take(unsigned int bin, uint32_t shape)
{
	if (unlikely(cursors_are_hidden()))
		return NULL;

	struct cell_cursor *cursor = &cell_cache->cursors[bin];

	cursors_set_busy(true);
	if (!cursor->freed || sampler_is_on() || cells.bins[bin].has_shapes)
		return take_from_hole(bin, shape);
	return hand_out(take_freed(cursor, cells.bins[bin].granules * CELL_GRANULE));
}

void cell_cache_take_list(unsigned int bin, size_t bytes, void **list)
{
	struct cell_cursor *cursor = &cell_cache->cursors[bin];
	size_t size = cells.bins[bin].granules * CELL_GRANULE;

	cursors_set_busy(true);
	while (bytes && (cursor->hole.top != cursor->hole.end ||
			 find_hole(cursor, &cells.bins[bin], false))) {
		uintptr_t cell = cursor->hole.top, end = min_size(cursor->hole.end, cell + bytes);

		for (; cell < end; cell += size) {
			*list = (void *)cell;
			list = (void **)cell;
		}
		bytes = left_of(bytes, cell - cursor->hole.top);
		cursor->hole.top = cell;
	}
	*list = NULL;
	cursors_set_busy(false);
}

static void share_list(uintptr_t first)
{
	const struct cell_page *page = cell_page_of(first);
	uintptr_t *lists = &shared.lists[page->bin];

	links_of(first)[1] = flip_link(*lists);
	*lists = first;
	shared.is_in_use = true;
}

/* Under the heap lock. */
static void share_freed(void)
{
	for_each_set_bit(bin, cell_cache->in_use, 0, CELL_BINS) {
		struct cell_cursor *cursor = &cell_cache->cursors[bin];

		if (cursor->freed)
			(is_permanent(bin) ? destroy_list : share_list)(cursor->freed);
		cursor->freed = 0;
	}
	cell_cache->surplus = 0;
	cell_cache->freed_when_shared = cell_cache->freed_bytes;
}

static bool take_shared(struct cell_cursor *cursor, unsigned int bin)
{
	uintptr_t first = shared.lists[bin];

	if (!first)
		return false;
	shared.lists[bin] = flip_link(links_of(first)[1]);
	links_of(first)[1] = 0;
	cursor->freed = first;
	return true;
}

/* Claims start small, and shrink at each pause, so that idle threads and rare bins waste little of
 * eden. */
bool cell_cache_supply(unsigned int bin, size_t most_bytes)
{
	struct cell_cursor *cursor = &cell_cache->cursors[bin];

	if (cursor->hole.top != cursor->hole.end || find_hole(cursor, &cells.bins[bin], true))
		return true;
	/* Cells supplied as a list lower the surplus too, and so hide that of other bins. */
	if (cell_cache->freed_bytes - cell_cache->freed_when_shared > MAX_HIDDEN_SURPLUS)
		share_freed();
	use_bin(bin);
	if (is_permanent(bin))
		return (cursor->freed = cell_claim_permanent(bin));
	if (take_shared(cursor, bin))
		return true;
	cursor->block =
		cell_claim_blocks(bin, min_size(OS_PAGE_SIZE << cursor->claims, most_bytes));
	cursor->claims = min_size(cursor->claims + 1, MAX_CLAIMS);
	return cursor->block;
}

static bool is_marking(void)
{
	return cards_are_recorded(&cycle_cards) || cards_are_recorded(&closed_cards);
}

/*
 * The cell keeps its bits, and so its age: what is not used again before the next pause is garbage
 * like any other. To a marking, that is as if the program had kept the cell in a register and
 * written to it. But the marker may be reading an old cell by a descriptor, so such a one stays as
 * it is, unless it is permanent and so never white. Returns whether the cell may be used again.
 */
static force_inline bool recycle(struct range cell, const struct cell_page *page)
{
	if (page->scan == SCAN_BY_CLIENT) {
		/* A mark procedure may still see it, and would not know a link from a pointer. */
		memset(heap_memory(cell.start), 0, range_size(cell));
		return false;
	}
	if (cells.kinds[page->kind].is_permanent) {
		if (!cell_bit(cells.used, cell.start))
			return false;
	} else if (page->scan > SCAN_ALL && is_marking() && !cell_bit(cells.young, cell.start)) {
		return false;
	} else if (options.stress && page->scan <= SCAN_ALL) {
		poison(cell);
		return false;
	}
	if (cells.kinds[page->kind].is_cleared)
		memset(heap_memory(cell.start), 0, range_size(cell));
	return true;
}

/* Returns whether it is time for share_surplus. */
static force_inline bool give_back(struct range cell, const struct cell_page *page)
{
	struct cell_cursor *cursor = &cell_cache->cursors[page->bin];

	cursors_set_busy(true);
	WRITE_ONCE(cell_cache->freed_bytes, cell_cache->freed_bytes + range_size(cell));
	if (recycle(cell, page)) {
		/* First, or after a fork no pause would empty the list. */
		use_bin(page->bin);
		*links_of(cell.start) = flip_link(cursor->freed);
		store_release(cursor->freed, cell.start);
		cell_cache->surplus += range_size(cell);
	}
	cursors_set_busy(false);
	return cell_cache->surplus > MAX_SURPLUS;
}

static no_inline void share_surplus(void)
{
	HOLD_HEAP_LOCK;
	share_freed();
}

static void free_under_lock(struct range cell)
{
	const struct cell_page *page = cell_page_of(cell.start);

	WRITE_ONCE(freed_under_lock, freed_under_lock + range_size(cell));
	if (page->inverse && !is_permanent(page->bin)) {
		if (recycle(cell, page)) {
			*links_of(cell.start) = flip_link(0);
			share_list(cell.start);
		}
	} else if (page->inverse || !is_marking()) {
		cell_destroy(cell);
	} else if (cells.kinds[page->kind].is_permanent || cell_bit(cells.young, cell.start)) {
		/* It is not white, so nothing leads the marker there once its slice has ended. */
		background_exclude();
		cell_destroy(cell);
		background_admit();
	} else if (page->scan == SCAN_BY_CLIENT) {
		memset(heap_memory(cell.start), 0, range_size(cell));
	}
	cell_pages_trim(SIZE_MAX);
}

static no_inline void free_slowly(struct range cell)
{
	HOLD_HEAP_LOCK;
	if (cell_bit(cells.used, cell.start))
		free_under_lock(cell);
}

void cell_free(struct range cell)
{
	const struct cell_page *page = cell_page_of(cell.start);

	if (unlikely(cursors_are_hidden() || !page->inverse))
		free_slowly(cell);
	else if (unlikely(give_back(cell, page)))
		share_surplus();
}
