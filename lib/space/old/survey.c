// SPDX-License-Identifier: MIT
#include "space/old/survey.h"
#include "heap/regions.h"
#include "space/young/gaps.h"

static bool releases_gaps;

void survey_releases_gaps(bool releases)
{
	releases_gaps = releases;
}

static void add_small_hole(struct survey *survey, struct range gap)
{
	/* Only now, so that a region without any costs no page of the table. */
	if (!survey->small_bytes) {
		struct range granules = region_granules(region_of(gap.start));

		bitmap_clear_range(heap.small_holes, granules.start, granules.end);
	}
	bitmap_set_range(heap.small_holes, granule_of(gap.start), granule_of(gap.end));
	survey->small_bytes += range_size(gap);
}

static void add_hole(struct range gap, void *argument)
{
	struct survey *survey = argument;

	barrier_excuse(heap.barrier, gap.start, gap.end);
	poison(gap);
	if (range_size(gap) < holes_least(&survey->listed)) {
		add_small_hole(survey, gap);
		return;
	}
	if (releases_gaps && range_size(gap) >= WIDE_GAP)
		regions_release_pages(gap_pages(gap));
	holes_add(&survey->listed, gap);
}

void survey_region(const struct region *region, size_t least, struct survey *survey)
{
	region_each_gap(region, least, add_hole, survey);
}

struct range next_small_hole(const struct region *region, uintptr_t from)
{
	size_t end = region_granules(region).end;
	size_t first = bitmap_next_set(heap.small_holes, granule_of(from), end);

	return (struct range){ object_at(first) - HEADER_SIZE,
			       object_at(bitmap_next_clear(heap.small_holes, first, end)) -
				       HEADER_SIZE };
}
