// SPDX-License-Identifier: MIT
#include "space/old/dormant.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old/old.h"
#include "space/young/young.h"

static void give_up_pages(struct range gap)
{
	struct range pages = gap_pages(gap);

	regions_release_pages(pages);
	cards_unnote(&young_cards, pages);
}

static void make_dormant(struct region *region, size_t free_bytes)
{
	if (region->kind == REGION_EDEN) {
		eden_disown(region);
		cards_note(&young_cards, region_range(region));
	}
	for_each_gap(gap, region, WIDE_GAP)
		give_up_pages(gap);
	region_set_dormant(region, free_bytes);
}

/* What a large object leaves of its last region stays dormant for as long as it lives. */
static void give_up_tail(const struct region *large)
{
	uintptr_t end = large_object_of(large) + large->large_size;
	struct region *last = region_of(end);
	struct range tail = { end, region_range(last).end };

	if (last->dormant_bytes || range_size(tail) < WIDE_GAP)
		return;
	give_up_pages(tail);
	region_set_dormant(last, range_size(gap_pages(tail)));
}

void dormant_make(void)
{
	for_each_region(region, KIND(REGION_LARGE))
		give_up_tail(region);
	old_forget_holes();
	for_each_region(region, KIND(REGION_OLD) | KIND(REGION_EDEN)) {
		size_t free_bytes = 0;

		for_each_gap(gap, region, WIDE_GAP)
			free_bytes += range_size(gap_pages(gap));
		if (free_bytes >= heap.region_size / 2)
			make_dormant(region, free_bytes);
		else if (region->kind == REGION_OLD)
			old_sweep(region);
	}
}

void dormant_wake(void)
{
	for_each_region(region, KIND(REGION_OLD))
		if (region->dormant_bytes && regions_available())
			region_set_dormant(region, 0);
}
