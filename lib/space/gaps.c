// SPDX-License-Identifier: MIT
#include "space/gaps.h"
#include "heap/object.h"
#include "heap/regions.h"

#define FETCHED_AHEAD (8 * KIB / GRANULE)

/* From the end of the object, or if that is 0 from `from`. Empty if it is under `least` bytes. */
static force_inline struct range gap_after(uintptr_t object, uintptr_t from, uintptr_t end,
					   size_t least)
{
	/* Most neighbours are too close for a gap, which spares a look at the header. */
	if (object && end - object < least + HEADER_SIZE)
		return (struct range){ 0 };

	uintptr_t start = object ? object + object_size(object, *header_of(object)) : from;

	return end - start >= least ? (struct range){ start, end } : (struct range){ 0 };
}

/* Of the objects that start in one word of the table, those that are not small. */
static force_inline void fetch_headers(size_t first)
{
	uint64_t bits = heap.starts[first / BITS_PER_WORD];

	for (bits &= ~(bits >> 1 | bits >> 2); bits; bits &= bits - 1)
		prefetch(object_at(first + __builtin_ctzll(bits)) - HEADER_SIZE);
}

struct range next_gap(const struct region *region, uintptr_t from, size_t least)
{
	size_t end = region_granules(region).end;
	uintptr_t previous = 0;

	for (size_t at = granule_of(from); at < end; at = align_up(at + 1, BITS_PER_WORD)) {
		if (at % BITS_PER_WORD == 0 && at + FETCHED_AHEAD < end)
			fetch_headers(at + FETCHED_AHEAD);
		for (uint64_t bits = heap.starts[at / BITS_PER_WORD] >> at % BITS_PER_WORD; bits;
		     bits &= bits - 1) {
			uintptr_t object = object_at(at + __builtin_ctzll(bits));
			struct range gap = gap_after(previous, from, object - HEADER_SIZE, least);

			if (gap.end)
				return gap;
			previous = object;
		}
	}
	return gap_after(previous, from, region_cells(region).end, least);
}

void gaps_release(void)
{
	for_each_region(region, KIND(REGION_OLD) | KIND(REGION_EDEN))
		for_each_gap(gap, region, WIDE_GAP)
			regions_release_pages(gap_pages(gap));
}
