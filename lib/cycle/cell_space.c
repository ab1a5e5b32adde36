// SPDX-License-Identifier: MIT
/* The space of the collector that moves nothing. */
#include "cycle/allocate.h"
#include "cycle/cell_pauses.h"
#include "cycle/scavenger.h"
#include "cycle/spaces.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "policy/pacing.h"
#include "policy/sizing.h"
#include "space/cells/bins.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "space/cells/pages.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"

#include <errno.h>
#include <string.h>

/* One claim takes no more than one part in so many of eden. */
enum { CLAIMS_PER_EDEN = 32 };

static size_t destroyed_bytes;

static void close_space(void)
{
	cell_table_close();
	heap_close();
}

/* Pages count against heap-max, so regions may fill the reservation. */
static int open_space(const struct collector *chosen)
{
	(void)chosen;
	if (heap_open((struct sides){ .above = sizing.reserved }, sizing.max, sizing.region_size))
		return -1;
	heap.max_regions = range_size(heap.memory->whole) >> heap.region_shift;
	if (cell_space_open(sizing.max))
		return 0;
	close_space();
	return fail(ENOMEM, "no address space for the heap's tables");
}

static bool comes_from_cache(unsigned int bin)
{
	return !bin_is_large(bin) && !cells.kinds[bin / CELL_CLASSES].is_permanent;
}

/* Threads run again, but the collection has taken their blocks and the lock keeps more from them.
 */
static void stop_filling(void *unused)
{
	(void)unused;
	if (!cells.max_filled)
		return;
	background_exclude();
	cells_stop_filling();
	background_admit();
	types_plan();
}

static no_inline void prepare_for_untyped(void)
{
	heap_lock();
	if (!cell_space.allocated)
		stop_filling(NULL);
	heap_unlock();
	if (READ_ONCE(cells.max_filled))
		collect_and_run(SCOPE_YOUNG, "First Untyped Object", stop_filling, NULL);
}

static void choose_bin(struct request *request)
{
	request->cell_size = cell_size_for(request->size);
	request->bin = cell_bin_for(request->header, request->cell_size);
}

static void *take(struct request *request)
{
	if (unlikely(cell_must_stop_filling(request->header)))
		prepare_for_untyped();
	request->is_native = true;
	choose_bin(request);
	if (cursors_are_hidden())
		cell_cache_show();
	return cell_cache_take(request->bin, shape_of_header(request->header));
}

bool cell_young_is_due(void)
{
	return READ_ONCE(young.eden_used) >= READ_ONCE(young.eden_size) || binding->wants_young() ||
	       (!cycle_step() && pacing_is_overdue());
}

static bool claim(struct request *request, bool insist)
{
	size_t most = young.eden_size / CLAIMS_PER_EDEN;

	if (!insist && cell_young_is_due())
		return false;
	/* Another thread may have made the first untyped object since `take`. */
	if (request->is_native)
		choose_bin(request);
	if (!comes_from_cache(request->bin)) {
		request->object = cell_make(request->bin, request->cell_size,
					    shape_of_header(request->header));
		return request->object;
	}
	/* Claims of one block make fair samples. */
	if (cells.bins[request->bin].has_shapes) {
		cell_bins_sample(request->header);
		most = 0;
	}
	return cell_cache_adopt() && cell_cache_supply(request->bin, most);
}

static void fill(struct request *request)
{
	if (!request->object)
		request->object = cell_cache_next(request->bin, shape_of_header(request->header));
}

static bool resize(uintptr_t object, size_t size)
{
	struct range cell = cell_around(object);

	size = cell_size_for(size);
	if (range_size(cell) <= MAX_SMALL_CELL || size <= MAX_SMALL_CELL)
		return false;
	heap_lock();
	background_exclude();
	/* Growth counts as allocation, so it must not put off a collection for ever. */
	bool is_done =
		(size <= range_size(cell) || !cell_young_is_due()) && cell_resize(cell, size);

	background_admit();
	heap_unlock();
	return is_done;
}

static void free_under_lock(struct range cell)
{
	const struct cell_page *page = cell_page_of(cell.start);

	WRITE_ONCE(destroyed_bytes, destroyed_bytes + range_size(cell));
	if (comes_from_cache(page->bin)) {
		cell_share(cell);
	} else if (page->inverse || !cards.recording) {
		cell_destroy(cell);
	} else if (cells.kinds[page->kind].is_permanent || cell_bit(cells.young, cell.start)) {
		/* It is not white, so nothing leads the marker there once its slice has ended. */
		background_exclude();
		cell_destroy(cell);
		background_admit();
	} else if (page->scan == SCAN_BY_CLIENT) {
		memset(heap_word(cell.start), 0, range_size(cell));
	}
	collector->space->trim(SIZE_MAX);
}

void cell_free(struct range cell)
{
	bool goes_to_cache =
		!cursors_are_hidden() && comes_from_cache(cell_page_of(cell.start)->bin);

	if (goes_to_cache && !cell_cache_give_back(cell))
		return;
	heap_lock();
	if (goes_to_cache)
		cell_cache_share();
	else if (cell_bit(cells.used, cell.start))
		free_under_lock(cell);
	heap_unlock();
}

void cell_count_frees(size_t *freed, size_t *reused)
{
	cell_caches_count(freed, reused);
	*freed += READ_ONCE(destroyed_bytes);
}

static void end_collection(const struct collection *collection, enum scope covered)
{
	if (covered == SCOPE_THOROUGH && !collection->is_for_allocation)
		cell_pages_release(0, SIZE_MAX);
}

static void fork_child(void)
{
	cell_caches_fork_child();
	scavenger_fork_child();
}

static void measure(struct heap_usage *usage)
{
	size_t old = cell_space_old(), fresh = cell_space.used - old;

	usage->space_count = 2;
	usage->spaces[0] =
		(struct space_usage){ "Eden", SPACE_EDEN, fresh, max_size(young.eden_size, fresh) };
	usage->spaces[1] =
		(struct space_usage){ "Old", SPACE_OLD, old,
				      max_size(left_of(sizing.capacity, young.eden_size), old) };
}

static size_t old_footprint(void)
{
	return left_of(READ_ONCE(cell_pages.bytes),
		       READ_ONCE(cell_space.listed) + READ_ONCE(young.eden_used));
}

/* Data without pointers counts half, and in large cells a sixth. */
static double weigh(void)
{
	size_t spared = cell_pages.pointer_free / 2 + cell_space.large_pointer_free / 3;

	return 1 - (double)min_size(spared, cell_pages.bytes) / (double)(cell_pages.bytes + 1);
}

static void keep_memory(size_t capacity)
{
	cell_pages.capacity = capacity;
	regions_set_capacity(capacity, 0, 0);
}

/* The heap passes its capacity a little, again and again. To follow would not lower the peak. */
static void trim(size_t most_bytes)
{
	size_t tolerated = min_size(cell_pages.capacity / 8 * 9, sizing.comfortable);

	if (cell_pages.bytes + cell_pages.idle > tolerated && cell_pages.idle > tolerated / 8)
		cell_pages_release(tolerated, most_bytes);
}

static void overdraw(size_t bytes)
{
	cell_pages.overdraft = bytes;
}

/*
 * Eden uses the memory that is there first, and meanwhile a worker touches what it will lack. Only
 * up to heap-min: beyond that, a wrong guess would raise the peak.
 */
static void expect_growth(size_t promoted)
{
	size_t lacking =
		min_size(left_of(young.eden_size + promoted, cell_pages.idle + cell_space.listed),
			 left_of(options.heap_min, cell_pages.bytes + cell_pages.idle));

	if (lacking && workers_count() > 1)
		regions_expect_growth((lacking >> heap.region_shift) + 1, 0);
}

const struct space cell_heap_space = {
	.model = &cell_model,
	.open = open_space,
	.close = close_space,
	.take = take,
	.claim = claim,
	.fill = fill,
	.resize = resize,
	.begin_pause = cell_pause_begin,
	.end_pause = cell_pause_end,
	.end_collection = end_collection,
	.abandon_cycle = cell_unwhiten,
	.fork_child = fork_child,
	.measure = measure,
	.old_used = cell_space_old,
	.old_footprint = old_footprint,
	.weigh = weigh,
	.keep_memory = keep_memory,
	.trim = trim,
	.overdraw = overdraw,
	.expect_growth = expect_growth,
};
