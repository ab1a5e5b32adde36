// SPDX-License-Identifier: MIT
/* The space of the collector that moves nothing. */
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/cells/bins.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "space/cells/pages.h"
#include "space/cells/revival.h"
#include "space/cells/sweep.h"
#include "space/sampler.h"
#include "space/space.h"
#include "thread/background.h"
#include "thread/mutator.h"
#include "thread/world.h"

#include <errno.h>

/* One claim takes no more than one part in so many of eden. */
enum { CLAIMS_PER_EDEN = 32 };

static struct space_policy policy;

static void close_space(void)
{
	cell_table_close();
	heap_close();
}

/* Pages count against heap-max, so regions may fill the reservation. */
static int open_space(const struct space_policy *chosen)
{
	const size_t granule = bit_mask(options.narrow ? NARROW_GRANULE_SHIFT : WIDE_GRANULE_SHIFT);

	policy = *chosen;
	if (heap_open((struct sides){ .above = policy.reserved }, policy.max, policy.region_size,
		      granule))
		return -1;
	heap.max_regions = range_size(heap.memory->whole) >> heap.region_shift;
	mutator_hooks.detach = cell_cache_abandon;
	cell_table_open();
	cell_revival_open();
	if (cell_pages_open(policy.max))
		return 0;
	close_space();
	return fail(ENOMEM, "no address space for the heap's tables");
}

/* Threads run again, but the collection has taken their blocks, and the lock keeps back more. */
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
		policy.collect_young("First Untyped Object", stop_filling);
}

static void choose_bin(struct request *request)
{
	request->cell_size = cell_size_for(request->size);
	request->bin = cell_bin_for(request->header, request->size);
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

static void sample(const struct request *request)
{
	const struct cell_cursor *cursor = cell_cache ? &cell_cache->cursors[request->bin] : NULL;

	sampler.is_due |= cursor && cursor->ends_at_point && cursor->hole.top == cursor->hole.end;
}

static bool claim_swept(struct request *request)
{
	size_t most = young.eden_size / CLAIMS_PER_EDEN;

	/* Another thread may have made the first untyped object since `take`. */
	if (request->is_native)
		choose_bin(request);
	if (bin_is_large(request->bin)) {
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

/* Returns whether there was any to do. A young trace may be reading what a sweep would change. */
static bool sweep(size_t pages)
{
	if (cells.closed_are_dead)
		cell_sweep_young(pages);
	else if (cells.white_are_dead && !cards_are_recorded(&closed_cards))
		cell_sweep_white(pages);
	else
		return false;
	return true;
}

/* If nobody else sweeps, allocation does so faster than it takes, or the heap would grow. */
static bool claim(struct request *request, bool insist)
{
	static size_t left_at_last_claim;

	if (!insist && policy.young_is_due())
		return false;
	if (cell_sweep_left() == left_at_last_claim || bin_is_large(request->bin))
		sweep(SWEEP_STEP_PAGES + 8 * (request->cell_size >> OS_PAGE_SHIFT));
	left_at_last_claim = cell_sweep_left();
	while (!claim_swept(request))
		if (!sweep(SWEEP_STEP_PAGES))
			return false;
	return true;
}

static void fill(struct request *request)
{
	if (!request->object)
		request->object = cell_cache_next(request->bin, shape_of_header(request->header));
	else if (sampler_is_on())
		sampler_pass_object(range_size(cell_around(request->object)));
}

static bool resize(uintptr_t object, uint64_t header, size_t size)
{
	struct range cell = cell_around(object);

	size = cell_size_for(size);
	if (range_size(cell) <= MAX_SMALL_CELL || size <= MAX_SMALL_CELL)
		return false;
	HOLD_HEAP_LOCK;
	background_exclude();
	/* Growth counts as allocation, so it must not put off a collection for ever. */
	bool is_done =
		(size <= range_size(cell) || !policy.young_is_due()) && cell_resize(cell, size);

	if (is_done)
		WRITE_ONCE(*cell_shape(object), shape_of_header(header));
	background_admit();
	return is_done;
}

static void end_collection(bool was_full, bool releases_all)
{
	(void)was_full;
	if (releases_all)
		cell_pages_release(0, SIZE_MAX);
}

static void measure(struct heap_usage *usage)
{
	size_t old = cell_space_old(), fresh = cell_space.used - old;

	usage->space_count = 2;
	usage->spaces[0] =
		(struct space_usage){ "Eden", SPACE_EDEN, fresh, max_size(young.eden_size, fresh) };
	usage->spaces[1] =
		(struct space_usage){ "Old", SPACE_OLD, old,
				      max_size(left_of(cell_pages.budget.capacity, young.eden_size),
					       old) };
}

static size_t old_footprint(void)
{
	return left_of(READ_ONCE(cell_pages.bytes), READ_ONCE(cell_space.listed) +
							    READ_ONCE(young.eden_used) +
							    READ_ONCE(cell_space.closed));
}

/* Data without pointers counts half, and in large cells a sixth. */
static double weigh(void)
{
	size_t spared = cell_pages.pointer_free / 2 + cell_space.large_pointer_free / 3;

	return 1 - (double)min_size(spared, cell_pages.bytes) / (double)(cell_pages.bytes + 1);
}

static void set_budget(const struct space_budget *budget)
{
	cell_pages.budget = *budget;
	regions_set_capacity(budget->capacity, 0, 0);
}

/* Holes do not count, since they may be of other bins. */
static void expect_growth(size_t promoted)
{
	cell_pages_expect_growth(young.eden_size + promoted);
}

const struct space cell_heap_space = {
	.model = &cell_model,
	.open = open_space,
	.close = close_space,
	.take = take,
	.sample = sample,
	.claim = claim,
	.fill = fill,
	.resize = resize,
	.end_collection = end_collection,
	.fork_child = cell_caches_fork_child,
	.measure = measure,
	.old_used = cell_space_old,
	.old_footprint = old_footprint,
	.weigh = weigh,
	.set_budget = set_budget,
	.trim = cell_pages_trim,
	.expect_growth = expect_growth,
};
