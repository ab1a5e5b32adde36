// SPDX-License-Identifier: MIT
/* Fits the proportions of the heap to what collections measure. */
#include "policy/parts.h"

/* Above the first share of the time in pauses the heap grows faster, below the second slower. */
#define COSTLY_SHARE 0.25
#define CHEAP_SHARE 0.15
#define MAX_GROWTH 2.0

#define MIN_SURVIVOR_SHARE (1.0 / 32)
#define MAX_SURVIVOR_SHARE (1.0 / 4)
/* If more of the survivors than this live through their next collection, copying them was waste. */
#define LASTING_SHARE 0.7

/* Eden shrinks while young pauses take less than the first share, and grows above the second. */
#define SHRINKING_SHARE 0.05
#define GROWING_SHARE 0.10
#define CACHED_EDEN (6 * MIB)

enum { DEFAULT_SURVIVOR_RATIO = 8, FIRST_RETRY = 4, LAST_RETRY = 64 };

void adapt_start(struct policy *policy)
{
	size_t ratio = policy->settings->survivor_ratio ?: DEFAULT_SURVIVOR_RATIO;

	policy->adaptive.growth = 1;
	policy->adaptive.eden_wanted =
		adapts(policy) && !policy->settings->young_size ? FIRST_EDEN_SIZE : SIZE_MAX;
	if (policy->traits.survivors != SURVIVORS_NONE)
		policy->adaptive.survivor_share = 1.0 / (double)(ratio + 2);
}

/*
 * Survivors that last are promoted at once. Only ageing shows whether they still do, so it is tried
 * again, less often each time.
 */
static void adapt_tenuring(struct policy *policy, const struct young_sample *sample)
{
	unsigned int *interval = &policy->adaptive.retry_interval;

	if (policy->adaptive.retry_in) {
		policy->adaptive.retry_in--;
		return;
	}
	/* A few survivors cost nothing to copy, and each would dirty old pages once promoted. */
	if (sample->survivors < sample->eden / 64)
		return;
	if ((double)sample->from_survivors < LASTING_SHARE * (double)sample->survivors)
		*interval = 0;
	else
		*interval = clamp_size(2 * (size_t)*interval, FIRST_RETRY, LAST_RETRY);
	policy->adaptive.retry_in = *interval;
}

static void adapt_survivor_spaces(struct policy *policy, size_t used, bool have_overflowed)
{
	double share = policy->adaptive.survivor_share;

	if (policy->adaptive.retry_in || used < policy->sizes.survivor_size / 4)
		share *= 0.75;
	else if (have_overflowed || used > policy->sizes.survivor_size)
		share *= 1.5;
	policy->adaptive.survivor_share =
		clamp_double(share, MIN_SURVIVOR_SHARE, MAX_SURVIVOR_SHARE);
}

/* A smaller eden leaves the cache to the program, which pays wherever collecting it is cheap. */
static void adapt_eden(struct policy *policy, const struct measurements *now,
		       const struct young_sample *sample)
{
	struct forecast *young_share = &policy->adaptive.young_share;
	double copied = sample->promoted + now->survivor_used + 1, pause_ns = sample->pause_ns;
	double promoted = left_of(sample->promoted, sample->from_old);
	/* What is promoted costs about as much again, when the old generation is collected. */
	double later_ns = (double)sample->tracing_ns * promoted / copied;
	double share =
		(pause_ns + later_ns) / (double)(now->now_ns - policy->adaptive.last_young_ns);

	forecast_add(young_share, share);
	if (always_overlaps(policy))
		policy->adaptive.eden_wanted = SIZE_MAX;
	else if (young_share->mean > GROWING_SHARE)
		policy->adaptive.eden_wanted = max_size(2 * policy->sizes.eden_size, CACHED_EDEN);
	else if (young_share->mean < SHRINKING_SHARE)
		policy->adaptive.eden_wanted =
			max_size(policy->sizes.eden_size / 4 * 3, CACHED_EDEN);
}

void adapt_after_young(struct policy *policy, const struct measurements *now,
		       const struct young_sample *sample, bool is_representative)
{
	policy->adaptive.paused_ns += sample->pause_ns;
	if (!policy->adaptive.since_ns)
		policy->adaptive.since_ns = now->now_ns - sample->pause_ns;
	if (is_representative && !policy->settings->young_size)
		adapt_eden(policy, now, sample);
	policy->adaptive.last_young_ns = now->now_ns;
	if (policy->traits.survivors == SURVIVORS_NONE)
		return;
	adapt_tenuring(policy, sample);
	if (!policy->settings->survivor_ratio)
		adapt_survivor_spaces(policy, now->survivor_used, sample->survivors_overflowed);
}

void adapt_growth(struct policy *policy, uint64_t now_ns, bool was_asked_for, uint64_t pause_ns)
{
	double growth = policy->adaptive.growth;
	double share = (double)(policy->adaptive.paused_ns + pause_ns) /
		       (double)(now_ns - policy->adaptive.since_ns);

	/* A program that asks for a collection wants its memory back. */
	if (was_asked_for || !adapts(policy) || policy->traits.marks_cheaply)
		growth = 1;
	else if (share > COSTLY_SHARE)
		growth *= 1.5;
	else if (share < CHEAP_SHARE)
		growth /= 1.5;
	policy->adaptive.growth = clamp_double(growth, 1, MAX_GROWTH);
	policy->adaptive.since_ns = now_ns;
	policy->adaptive.paused_ns = 0;
}
