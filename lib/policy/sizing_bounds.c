// SPDX-License-Identifier: MIT
/* The sizes that are fixed at the start, from the options and the limits of the process. */
#include "base/options.h"
#include "policy/sizing.h"

#include <errno.h>

#define DEFAULT_HEAP_MIN (16 * MIB)
#define MAX_RESERVED (16 * TIB)
/* Partly filled regions, and the library's own memory. */
#define FIXED_OVERHEAD (16 * MIB)

enum {
	USUAL_REGIONS = 48, /* heaps that would have fewer get smaller regions */
	MEDIUM_REGIONS = 128, /* regions grow for medium objects only if there are still so many */
	ADDRESS_SLACK = 16, /* for an overdraft, and for large objects to find adjacent regions */
};

static size_t default_heap_max(const struct limits *limits)
{
	size_t share = min_size(limits->ram / 4, limits->cgroup_memory / 2);

	return max_size(min_size(share, limits->address_space / 4),
			max_size(options.heap_min, MIB));
}

static int check_sizes(void)
{
	if (options.heap_min > sizing.max)
		return fail(EINVAL, "option heap-min (%zuk) must not be over heap-max (%zuk)",
			    options.heap_min / KIB, sizing.max / KIB);
	if (options.young_size >= sizing.max)
		return fail(EINVAL, "option young-size (%zuk) must be under heap-max (%zuk)",
			    options.young_size / KIB, sizing.max / KIB);
	if (sizing.max / sizing.region_size < MIN_REGIONS)
		return fail(EINVAL,
			    "option region-size (%zuk) must fit %d times in heap-max (%zuk)",
			    sizing.region_size / KIB, MIN_REGIONS, sizing.max / KIB);
	return 0;
}

static size_t default_region_size(void)
{
	size_t medium = 2 * sizing.policy->medium_object;

	if (medium && sizing.max / medium >= MEDIUM_REGIONS)
		return medium;
	return clamp_size((size_t)1 << floor_log2(sizing.max / USUAL_REGIONS), 64 * KIB,
			  OS_HUGE_PAGE_SIZE);
}

int sizing_choose(const struct collector *chosen, const struct limits *limits)
{
	size_t largest_young = options.large_object ? options.large_object : chosen->small_object;

	sizing.policy = chosen;
	sizing.slack_percent = chosen->slack_percent;
	sizing.pause_target = options.pause_target ? options.pause_target : chosen->pause_target;
	sizing.pause_budget = (double)sizing.pause_target * chosen->planned_share;
	sizing.max = options.heap_max ? options.heap_max : default_heap_max(limits);
	sizing.region_size = options.region_size ? options.region_size : default_region_size();
	if (check_sizes() != 0)
		return -1;
	sizing.max = align_down(sizing.max, sizing.region_size);
	sizing.min = min_size(options.heap_min ? options.heap_min : DEFAULT_HEAP_MIN, sizing.max);
	sizing.comfortable = clamp_size(limits->cgroup_memory / 4 * 3, sizing.min + FIXED_OVERHEAD,
					sizing.max + FIXED_OVERHEAD) -
			     FIXED_OVERHEAD;
	sizing.ceiling =
		left_of(min_size(limits->ram, limits->cgroup_memory) / 4 * 3, FIXED_OVERHEAD);
	sizing.reserved = min_size(ADDRESS_SLACK * sizing.max, MAX_RESERVED);
	sizing.pretenure_cell = sizing.region_size / 2;
	if (largest_young)
		sizing.pretenure_cell =
			min_size(size_with_header(largest_young), sizing.pretenure_cell);
	return 0;
}
