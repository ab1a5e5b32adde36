// SPDX-License-Identifier: MIT
/* The space of the collectors that move objects. */
#include "base/options.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old/old.h"
#include "space/sampler.h"
#include "space/space.h"
#include "space/young/young.h"
#include "thread/background.h"
#include "thread/cursors.h"
#include "thread/workers.h"

#include <string.h>

/* A thread's buffers start small after each pause, so that idle threads waste little of eden. */
#define FIRST_BUFFER_SIZE (2 * KIB)
#define MAX_BUFFER_SIZE (32 * KIB)
/* A buffer with more room than this is kept, and the object that does not fit goes beside it. */
#define BUFFER_WORTH_KEEPING (2 * KIB)

static struct space_policy policy;
static struct space_budget budget;
static __thread size_t buffer_size;
/* The last collection was a full one, so another would free nothing that it did not. */
static bool just_compacted;

static int open_space(const struct space_policy *chosen)
{
	policy = *chosen;
	policy.pretenure_cell = min_size(policy.pretenure_cell, MAX_HEADER_CELL);
	if (old_open(&policy))
		return -1;
	heap.is_young_above = !policy.tenures_in_place;
	return heap_open((struct sides){ policy.reserved / 2, policy.reserved / 2 }, policy.max,
			 policy.region_size, GRANULE);
}

static void *take(struct request *request)
{
	request->cell_size = size_with_header(request->size);
	request->starts_old = request->fixed || request->cell_size > policy.pretenure_cell;
	request->supply = request->starts_old ? request->cell_size :
						max_size(request->cell_size, buffer_size);
	cursors_show(&pgc_thread_buffer);
	if (request->fixed || request->size > PGC_INLINE_MAX)
		return NULL;

	struct pgc_type_head head = header_model.plan(request->header, request->size);

	return pgc_bump(&head);
}

/* Makes the sampler's distance count from the buffer's top. A pause has taken that with it. */
static void rewind_sampler(void)
{
	if (pgc_thread_buffer.top)
		sampler.distance += pgc_thread_buffer.end - pgc_thread_buffer.top;
	else
		sampler_draw();
}

/* And from its end again, which then lies no further than the next point. */
static void end_buffer_at_point(void)
{
	size_t room = min_size(pgc_thread_buffer.end - pgc_thread_buffer.top, sampler.distance);

	sampler.distance -= room;
	WRITE_ONCE(pgc_thread_buffer.end, pgc_thread_buffer.top + room);
}

static void sample(const struct request *request)
{
	rewind_sampler();
	sampler_pass_object(request->cell_size);
	end_buffer_at_point();
}

/* What lies beyond the point would be wasted. */
static size_t room_before_point(void)
{
	return align_down(sampler.distance + (pgc_thread_buffer.end - pgc_thread_buffer.top),
			  GRANULE);
}

static size_t eden_bytes_to_take(size_t cell_size)
{
	struct pgc_buffer *buffer = &pgc_thread_buffer;

	if (options.stress || buffer->top + BUFFER_WORTH_KEEPING < READ_ONCE(buffer->end))
		return cell_size;
	buffer_size = buffer->top ? 2 * buffer_size : FIRST_BUFFER_SIZE;
	buffer_size = clamp_size(align_down(young.eden_size / 16, GRANULE), FIRST_BUFFER_SIZE,
				 min_size(buffer_size, MAX_BUFFER_SIZE));
	return clamp_size(buffer_size, cell_size,
			  sampler_is_on() ? cell_size + room_before_point() : SIZE_MAX);
}

static size_t old_footprint(void)
{
	return left_of(regions_bytes_of(OLD_KINDS), old_promotion_holes());
}

static bool claim_old(struct request *request, bool may_grow)
{
	request->object =
		old_allocate(request->header, request->cell_size, request->fixed, may_grow);
	/* A new page counts as dirty, and scanning so many would overrun a pause. */
	if (request->object && request->cell_size > old_max_cell() && policy.pause_target &&
	    request->cell_size / OS_PAGE_SIZE * PAGE_SCAN_NS > policy.pause_target / 2) {
		background_exclude();
		region_watch_large(region_of(request->object));
		background_admit();
	}
	return request->object;
}

static bool claim(struct request *request, bool insist)
{
	size_t size = request->cell_size;
	enum eden_result result = request->starts_old ? EDEN_TOO_BROKEN :
							eden_take(size, eden_bytes_to_take(size),
								  false, &request->eden);
	/* Eden had next to nothing, so the old generation's holes are where the room is. */
	bool is_starved = result == EDEN_NO_REGION && just_compacted &&
			  young.eden_used - young.resident_bytes < young.eden_size / 4;
	bool claimed = result == EDEN_TAKEN;

	if (!claimed && (insist || is_starved || result == EDEN_TOO_BROKEN))
		claimed = claim_old(request, insist || is_starved ||
						     old_footprint() + size <= budget.old_limit);
	if (!claimed && insist && !request->fixed && size <= old_max_cell())
		claimed = eden_take(size, size, true, &request->eden) == EDEN_TAKEN;
	return claimed;
}

/* Makes the object, and a buffer of the rest. */
static void fill_eden(struct request *request)
{
	struct range taken = request->eden;

	if (!range_size(taken))
		return;
	memset(heap_memory(taken.start), 0, range_size(taken));
	*header_at(taken.start) = header_with_cell_size(request->header, request->cell_size);
	request->object = taken.start + HEADER_SIZE;
	if (range_size(taken) > request->cell_size) {
		bool is_sampling = sampler_is_on();

		if (is_sampling)
			rewind_sampler();
		pgc_thread_buffer.top = taken.start + request->cell_size;
		WRITE_ONCE(pgc_thread_buffer.end, taken.end);
		if (is_sampling)
			end_buffer_at_point();
	}
	/* These would pin the objects next to them. */
	request->eden = (struct range){ 0 };
}

static void end_collection(bool was_full, bool releases_all)
{
	if (releases_all)
		regions_trim(true);
	if (releases_all || (was_full && regions_bytes_of(USED_KINDS) > 2 * budget.capacity))
		gaps_release();
	just_compacted = was_full;
}

static void measure(struct heap_usage *usage)
{
	size_t old = old_used(), eden_size = max_size(young.eden_size, young.eden_used);
	size_t old_size = max_size(left_of(budget.capacity, budget.young_size), old),
	       survivors = young.survivor_used;
	size_t survivor_size = max_size(young.survivor_size, survivors);
	size_t large = policy.large_name ? min_size(regions_bytes_of(LARGE_KINDS), old) : 0;

	*usage = (struct heap_usage){
		.space_count = policy.large_name ? 5 : 4,
		.spaces = {
			{ "Eden", SPACE_EDEN, young.eden_used, eden_size },
			{ "Survivor 0", SPACE_SURVIVOR_0, young.survivor_index ? 0 : survivors, survivor_size },
			{ "Survivor 1", SPACE_SURVIVOR_1, young.survivor_index ? survivors : 0, survivor_size },
			{ "Old", SPACE_OLD, old - large, old_size - large },
			{ policy.large_name, SPACE_OLD, large, large },
		},
	};
}

/* Without pointers it is not scanned; and in big objects it is hardly marked or moved either. */
static double weight_of(const struct region *region)
{
	if (region_is_tracked(region))
		return 1;
	return region_is(region, LARGE_KINDS) || region->holds & HOLDS_MEDIUM ? 1.0 / 8 : 1.0 / 2;
}

static double weigh(void)
{
	double regions = 0, weight = 0;

	for_each_region(region, OLD_KINDS) {
		regions++;
		weight += weight_of(region);
	}
	return regions ? weight / regions : 1;
}

static void set_budget(const struct space_budget *next)
{
	budget = *next;
	WRITE_ONCE(heap.max_regions,
		   align_up(policy.max + budget.overdraft, heap.region_size) >> heap.region_shift);
	regions_set_capacity(max_size(budget.capacity, budget.retained), budget.young_size,
			     budget.comfortable);
}

static void trim(size_t most_bytes)
{
	if (most_bytes == SIZE_MAX)
		regions_trim(false);
	else
		regions_trim_by(most_bytes);
}

/* Each of promotion's two pools may begin a region, twice. A small heap would show those. */
static void expect_growth(size_t bytes)
{
	if (workers_count() > 1 &&
	    max_size(heap.used_regions, options.heap_min >> heap.region_shift) >= MIN_REGIONS)
		regions_expect_growth((bytes >> heap.region_shift) + 4,
				      (young.eden_size >> heap.region_shift) + 2);
}

const struct space header_space = {
	.model = &header_model,
	.open = open_space,
	.close = heap_close,
	.take = take,
	.sample = sample,
	.claim = claim,
	.fill = fill_eden,
	.end_collection = end_collection,
	.measure = measure,
	.old_used = old_used,
	.old_footprint = old_footprint,
	.weigh = weigh,
	.set_budget = set_budget,
	.trim = trim,
	.expect_growth = expect_growth,
};
