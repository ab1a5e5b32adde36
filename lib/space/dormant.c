// SPDX-License-Identifier: MIT
#include "space/dormant.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old.h"
#include "space/young.h"

static void count_pages(struct range gap, void *bytes)
{
	*(size_t *)bytes += range_size(gap_pages(gap));
}

static void give_up_pages(struct range gap, void *unused)
{
	struct range pages = gap_pages(gap);

	(void)unused;
	pgc_barrier_release(heap.barrier, (void *)pages.start, range_size(pages));
	bitmap_clear_range(cards.remembered, card_of(pages.start), card_of(pages.end));
}

static void make_dormant(struct region *region, size_t free_bytes)
{
	if (region->kind == REGION_EDEN) {
		eden_disown(region);
		cards_set(cards.remembered, region_range(region));
	}
	region_each_gap(region, WIDE_GAP, give_up_pages, NULL);
	region_set_dormant(region, free_bytes);
}

void dormant_make(void)
{
	old_forget_holes();
	for_each_region(region, KIND(REGION_OLD) | KIND(REGION_EDEN)) {
		size_t free_bytes = 0;

		region_each_gap(region, WIDE_GAP, count_pages, &free_bytes);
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
