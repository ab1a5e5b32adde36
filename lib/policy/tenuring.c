// SPDX-License-Identifier: MIT
/*
 * Where nearly all of eden survives, a young collection frees nothing, and the cycle marks the same
 * objects again. So a run of edens then becomes old unmarked. Only marking shows whether objects
 * still last, so each run ends with an eden that is marked.
 */
#include "policy/parts.h"

#define LASTING_SHARE 0.9
/* Small enough for a cycle to start on time. */
#define LEAST_TENURED_EDEN (4 * MIB)

enum {
	EDENS_PER_HEAP = 32,
	SMALL_EDEN_SHARE = 8, /* of the old generation */
	/* If a run turns out to be garbage, it has added one part in so many to a growing heap. */
	RISKED_SHARE = 4,
	/* It may be longer by so many times what a cycle frees anyway. */
	CYCLES_PER_RUN = 8,
};

/* Near the limit, garbage that becomes old may take a full collection. */
static bool may_tenure(const struct policy *policy, const struct measurements *now, size_t eden)
{
	size_t footprint = now->old_footprint;

	return adapts(policy) && !policy->settings->young_size &&
	       policy_headroom(policy, footprint) > footprint / RISKED_SHARE + eden;
}

static size_t next_run(const struct policy *policy, const struct measurements *now,
		       const struct young_sample *sample)
{
	/* What is kept for a finalizer is dead. Unmarked, it would wait for two cycles. */
	size_t lasting = left_of(sample->promoted, sample->kept_weakly);

	if ((double)lasting < LASTING_SHARE * (double)sample->eden)
		return 0;
	return min_size(2 * max_size(policy->tenuring.run, sample->eden),
			now->old_footprint / RISKED_SHARE +
				CYCLES_PER_RUN * policy->capacity.last_freed);
}

void tenuring_after_young(struct policy *policy, const struct measurements *now,
			  const struct young_sample *sample, bool is_representative)
{
	if (sample->is_in_place) {
		policy->tenuring.left = left_of(policy->tenuring.left, sample->eden);
		/* The next eden that is marked is measured from here. */
		policy->costs.last_ns = policy->adaptive.last_young_ns = policy->overlap.last_ns =
			now->now_ns;
	} else if (is_representative) {
		policy->tenuring.left = policy->tenuring.run = next_run(policy, now, sample);
	}
	policy->eden.tenures_in_place = policy->tenuring.left >= tenuring_eden(now) / 2 &&
					may_tenure(policy, now, tenuring_eden(now));
}

/* The program may have changed its ways, or come to the limit. */
void tenuring_after_full(struct policy *policy)
{
	policy->tenuring.run = policy->tenuring.left = 0;
	policy->eden.tenures_in_place = false;
}

/* The cycle scans the same cards next, so marking a small eden would only double the pause. */
bool policy_tenures_at_remark(const struct policy *policy, const struct measurements *now)
{
	return policy->eden.tenures_in_place ||
	       (now->eden_used <= now->old_footprint / SMALL_EDEN_SHARE &&
		may_tenure(policy, now, now->eden_used));
}

size_t tenuring_eden(const struct measurements *now)
{
	return max_size(now->old_footprint / EDENS_PER_HEAP, LEAST_TENURED_EDEN);
}
