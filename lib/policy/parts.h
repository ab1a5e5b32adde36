/* SPDX-License-Identifier: MIT */
/* What the files of the model share. */
#pragma once
#include "policy/policy.h"

/* Memory is dear at its first touch, so eden grows beyond this only when that proves to pay. */
#define FIRST_EDEN_SIZE (8 * MIB)

static inline bool adapts(const struct policy *policy)
{
	return policy->traits.adapts && policy->settings->adaptive;
}

/* A heap that grows on demand does so up to this. */
size_t capacity_hard_limit(const struct policy *policy);
bool capacity_needs_check(const struct policy *policy, const struct measurements *now);
void capacity_after_marking(struct policy *policy, const struct measurements *now, size_t traced,
			    size_t old_live);
void capacity_after_full(struct policy *policy, const struct measurements *now, size_t wanted);

static inline bool always_overlaps(const struct policy *policy)
{
	return !policy->sizes.young_pause_ns;
}

void overlap_start(struct policy *policy, const struct measurements *now);
void overlap_after_young(struct policy *policy, const struct measurements *now,
			 const struct young_sample *sample, bool is_representative);

/* For a collector whose traits say SURVIVORS_NONE. The last is the eden for a run. */
void tenuring_after_young(struct policy *policy, const struct measurements *now,
			  const struct young_sample *sample, bool is_representative);
void tenuring_after_full(struct policy *policy);
size_t tenuring_eden(const struct measurements *now);

void eden_choose_range(struct policy *policy, const struct measurements *now);

void adapt_start(struct policy *policy);
void adapt_after_young(struct policy *policy, const struct measurements *now,
		       const struct young_sample *sample, bool is_representative);
/* When the live data has been measured, which took the program this long. */
void adapt_growth(struct policy *policy, uint64_t now_ns, bool was_asked_for, uint64_t pause_ns);
