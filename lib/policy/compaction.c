// SPDX-License-Identifier: MIT
#include "policy/compaction.h"

enum {
	TOLERABLE_GARBAGE_PERCENT = 5,
	MIXED_COUNT_TARGET = 8, /* as G1MixedGCCountTarget */
	LEAST_PAGES = 32,
	MOST_PAGES = 1024,
	REST_FACTOR = 15,
	REGIONS_AT_A_TIME = 4,
};

size_t policy_tolerable_garbage(const struct policy *policy)
{
	return policy->sizes.capacity / 100 * TOLERABLE_GARBAGE_PERCENT;
}

size_t policy_garbage_to_leave(const struct policy *policy, const struct measurements *now,
			       size_t empty)
{
	bool must_shrink = left_of(now->old_regions, empty) > policy->sizes.capacity;

	return max_size(policy_tolerable_garbage(policy),
			must_shrink ? 0 : 2 * policy->capacity.tenured_last_cycle);
}

struct collection_set policy_empty_set(const struct policy *policy, const struct measurements *now,
				       size_t candidates)
{
	const struct sizes *sizes = &policy->sizes;
	bool has_time = policy_outlook(policy, now).reserve > policy->bounds.max / 4;
	/* The copies may take the heap a little past its capacity. */
	size_t room = left_of(sizes->capacity, now->used_regions) +
		      max_size(sizes->capacity / 32, 2 * policy->region_size);

	return (struct collection_set){
		.least_count = has_time ? 1 : candidates / MIXED_COUNT_TARGET + 1,
		.room = min_size(room, left_of(now->available_regions, sizes->expected_promotion)),
		.budget_ns =
			policy->pause_budget -
			costs_of_young(&policy->costs, now->eden_used, now->survivor_used).total,
	};
}

bool policy_extend_set(const struct policy *policy, struct collection_set *set, size_t live,
		       size_t last_card_bytes)
{
	set->copying_ns += costs_of_copying(&policy->costs, live);
	set->scanning_ns += costs_of_cards(&policy->costs, last_card_bytes);

	/* A pause may have to scan most cards, and must then copy enough to pay. */
	bool is_long_enough = set->count >= set->least_count &&
			      set->copying_ns > set->scanning_ns &&
			      set->copying_ns + set->scanning_ns > set->budget_ns;

	if (set->count && (live > set->room || is_long_enough))
		return false;
	set->count++;
	set->room = left_of(set->room, live);
	return true;
}

size_t policy_relocation_pages(const struct policy *policy)
{
	return clamp_double(policy->pause_budget / policy->costs.ns_per_relocated_page.mean,
			    LEAST_PAGES, MOST_PAGES);
}

void policy_after_relocation(struct policy *policy, size_t pages, uint64_t pause_ns,
			     uint64_t post_pause_ns)
{
	/* The pause has a young collection to fit as well. */
	double ns = max_size(2 * pause_ns, post_pause_ns);

	forecast_add(&policy->costs.ns_per_relocated_page, ns / max_size(pages, LEAST_PAGES));
}

/* Planning runs on another CPU, but takes lines from the program's cache. */
uint64_t policy_relocation_rest_ns(uint64_t moving_ns, uint64_t planning_ns)
{
	return REST_FACTOR * (moving_ns + planning_ns / 2);
}

size_t policy_regions_to_give_up(const struct policy *policy, const struct measurements *now)
{
	size_t needed = policy->sizes.expected_promotion + REGIONS_AT_A_TIME * policy->region_size;
	size_t free = policy_outlook(policy, now).free;
	/* The holes may be of the wrong sizes, and eden needs whole regions. */
	size_t margin = now->listed_holes < needed ? policy_last_stretch(policy) / 4 : 0;

	return free < needed + margin ? REGIONS_AT_A_TIME : 0;
}
