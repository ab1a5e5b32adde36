/* SPDX-License-Identifier: MIT */
/*
 * How many old regions a mixed collection empties, and how fast relocation does. Calls for the
 * second come from its steps, and so may overlap the model's other calls, but not each other.
 */
#pragma once
#include "policy/policy.h"

/* Less garbage than this is not worth emptying regions for. As G1HeapWastePercent. */
size_t policy_tolerable_garbage(const struct policy *policy);

/*
 * The same for relocation, just after a marking that left `empty` bytes of regions without objects.
 * Holes that promotion will fill within two cycles need no closing, unless the heap is to shrink.
 */
size_t policy_garbage_to_leave(const struct policy *policy, const struct measurements *now,
			       size_t empty);

/* The old regions that a mixed collection has taken so far. */
struct collection_set {
	size_t count, least_count, room;
	double budget_ns, copying_ns, scanning_ns;
};

/* `candidates` is how many the last marking found. */
struct collection_set policy_empty_set(const struct policy *policy, const struct measurements *now,
				       size_t candidates);
/* Returns whether it takes a region too. The cards that the last one brought count only now. */
bool policy_extend_set(const struct policy *policy, struct collection_set *set, size_t live,
		       size_t last_card_bytes);

/* How many pages the next step may write to. */
size_t policy_relocation_pages(const struct policy *policy);
void policy_after_relocation(struct policy *policy, size_t pages, uint64_t pause_ns,
			     uint64_t post_pause_ns);
/* For how long the program runs undisturbed after a step. */
uint64_t policy_relocation_rest_ns(uint64_t moving_ns, uint64_t planning_ns);
/* How many regions of the set should go to the sweep, since promotion needs their room. */
size_t policy_regions_to_give_up(const struct policy *policy, const struct measurements *now);
