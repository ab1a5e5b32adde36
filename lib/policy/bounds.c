// SPDX-License-Identifier: MIT
/* The sizes that are fixed at the start, from the settings and the limits of the process. */
#include "policy/policy.h"
#include "os/os.h"

#define DEFAULT_HEAP_MIN (16 * MIB)
/* A larger heap would have to start among common numbers: see heap/reach.h. */
#define MOST_NARROW_DEFAULT (12 * GIB)
#define MAX_RESERVED (16 * TIB)
/* Partly filled regions, and the library's own memory. */
#define FIXED_OVERHEAD (16 * MIB)

enum {
	USUAL_REGIONS = 48, /* heaps that would have fewer get smaller regions */
	MEDIUM_REGIONS = 128, /* regions grow for medium objects only if there are still so many */
	ADDRESS_SLACK = 16, /* for an overdraft, and for large objects to find adjacent regions */
};

size_t policy_heap_max(const struct limits *limits, const struct options *settings)
{
	size_t share = min_size(limits->ram / 4, limits->cgroup_memory / 2);

	if (settings->heap_max)
		return settings->heap_max;
	if (settings->narrow)
		share = min_size(share, MOST_NARROW_DEFAULT);
	return max_size(min_size(share, limits->address_space / 4),
			max_size(settings->heap_min, MIB));
}

static size_t default_region_size(size_t max, size_t medium_object)
{
	if (medium_object && max / (2 * medium_object) >= MEDIUM_REGIONS)
		return 2 * medium_object;
	return clamp_size((size_t)1 << floor_log2(max / USUAL_REGIONS), 64 * KIB,
			  OS_HUGE_PAGE_SIZE);
}

int policy_init(struct policy *policy, const struct traits *traits, const struct options *settings,
		const struct limits *limits)
{
	size_t max = policy_heap_max(limits, settings);
	size_t region_size =
		settings->region_size ?: default_region_size(max, traits->medium_object);

	if (settings->narrow && max > NARROW_REACH)
		return fail(EINVAL,
			    "option %s (%zum) is beyond the %zug that narrow references reach",
			    settings->heap_max ? "heap-max" : "heap-min", align_up(max, MIB) / MIB,
			    NARROW_REACH / GIB);
	if (settings->heap_min > max)
		return fail(EINVAL, "option heap-min (%zuk) must not be over heap-max (%zuk)",
			    settings->heap_min / KIB, max / KIB);
	if (settings->young_size >= max)
		return fail(EINVAL, "option young-size (%zuk) must be under heap-max (%zuk)",
			    settings->young_size / KIB, max / KIB);
	if (max / region_size < MIN_REGIONS)
		return fail(EINVAL,
			    "option region-size (%zuk) must fit %d times in heap-max (%zuk)",
			    region_size / KIB, MIN_REGIONS, max / KIB);
	max = align_down(max, region_size);

	size_t min = min_size(settings->heap_min ?: DEFAULT_HEAP_MIN, max);
	size_t in_cgroup = left_of(limits->cgroup_memory / 4 * 3, FIXED_OVERHEAD);

	*policy = (struct policy){
		.traits = *traits,
		.settings = settings,
		.first_bounds = { min, max, clamp_size(in_cgroup, min, max),
				  traits->slack_percent },
		.region_size = region_size,
		.reserved = min_size(ADDRESS_SLACK * max, MAX_RESERVED),
		.ceiling = min_size(left_of(limits->ram / 4 * 3, FIXED_OVERHEAD), in_cgroup),
		.pause_target = settings->pause_target ?: traits->pause_target,
	};
	policy->bounds = policy->first_bounds;
	policy->pause_budget = (double)policy->pause_target * traits->planned_share;
	policy->costs = costs_guess(policy->pause_budget);
	return 0;
}
