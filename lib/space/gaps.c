// SPDX-License-Identifier: MIT
#include "space/gaps.h"
#include "heap/object.h"
#include "heap/regions.h"

#define FETCHED_AHEAD (8 * KIB / GRANULE)

/* `object` is 0 at the region's start. */
static force_inline void visit_gap_after(const struct region *region, uintptr_t object,
					 uintptr_t end, size_t least,
					 void (*visit)(struct range, void *), void *argument)
{
	/* Most neighbours are too close for a gap, which spares a look at the header. */
	if (object && end - object < least + HEADER_SIZE)
		return;

	uintptr_t start = object ? object + object_size(object, *header_of(object)) :
				   region_cells(region).start;

	if (end - start >= least)
		visit((struct range){ start, end }, argument);
}

/* Of the objects that start in one word of the table, those that are not small. */
static force_inline void fetch_headers(size_t first)
{
	uint64_t bits = heap.starts[first / BITS_PER_WORD];

	for (bits &= ~(bits >> 1 | bits >> 2); bits; bits &= bits - 1)
		prefetch(object_at(first + __builtin_ctzll(bits)) - HEADER_SIZE);
}

void region_each_gap(const struct region *region, size_t least,
		     void (*visit)(struct range gap, void *argument), void *argument)
{
	struct range granules = region_granules(region);
	uintptr_t previous = 0;

	for (size_t first = granules.start; first < granules.end; first += BITS_PER_WORD) {
		if (first + FETCHED_AHEAD < granules.end)
			fetch_headers(first + FETCHED_AHEAD);
		for (uint64_t bits = heap.starts[first / BITS_PER_WORD]; bits; bits &= bits - 1) {
			uintptr_t object = object_at(first + __builtin_ctzll(bits));

			visit_gap_after(region, previous, object - HEADER_SIZE, least, visit,
					argument);
			previous = object;
		}
	}
	visit_gap_after(region, previous, region_cells(region).end, least, visit, argument);
}

static void release_gap(struct range gap, void *unused)
{
	(void)unused;
	regions_release_pages(gap_pages(gap));
}

void gaps_release(void)
{
	for_each_region(region, KIND(REGION_OLD) | KIND(REGION_EDEN))
		region_each_gap(region, WIDE_GAP, release_gap, NULL);
}
