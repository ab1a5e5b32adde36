// SPDX-License-Identifier: MIT
#include "policy/adaptive.h"
#include "base/options.h"
#include "policy/forecast.h"
#include "policy/sizing.h"
#include "os/os.h"
#include "space/young/young.h"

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
/*
 * An eden that misses the cache costs the program about so much for each byte. Where pauses cost
 * more than that, a far smaller share of the time is worth a larger one.
 */
#define COLD_NS_PER_BYTE 0.04
#define COLD_SHARE_FACTOR 4
#define CACHED_EDEN (6 * MIB)

enum { FIRST_RETRY = 4, LAST_RETRY = 64 };

static struct {
	uint64_t since_ns, paused_ns; /* from the last full collection or marking on */
	uint64_t last_young_ns; /* when the last young collection ended */
	struct forecast young_share;
	unsigned int retry_in, retry_interval; /* young collections until ageing is tried again */
} seen;

/*
 * Survivors that last are promoted at once. Only ageing shows whether they still do, so it is tried
 * again, less often each time.
 */
static void adapt_tenuring(const struct evacuation *evacuation)
{
	if (seen.retry_in) {
		if (!--seen.retry_in)
			sizing.max_tenuring_threshold = options.tenuring_threshold;
		return;
	}
	/* A few survivors cost nothing to copy, and each would dirty old pages once promoted. */
	if (evacuation->survivor_bytes < evacuation->eden_bytes / 64)
		return;
	if ((double)evacuation->copied_from[REGION_SURVIVOR] <
	    LASTING_SHARE * (double)evacuation->survivor_bytes) {
		seen.retry_interval = 0;
		return;
	}
	seen.retry_interval = clamp_size(2 * (size_t)seen.retry_interval, FIRST_RETRY, LAST_RETRY);
	seen.retry_in = seen.retry_interval;
	sizing.max_tenuring_threshold = 0;
}

static void adapt_survivor_spaces(const struct evacuation *evacuation)
{
	double share = sizing.survivor_share;

	if (seen.retry_in || young.survivor_used < young.survivor_size / 4)
		share *= 0.75;
	else if (evacuation->survivors_overflowed || young.survivor_used > young.survivor_size)
		share *= 1.5;
	sizing.survivor_share = clamp_double(share, MIN_SURVIVOR_SHARE, MAX_SURVIVOR_SHARE);
}

/* A smaller eden leaves the cache to the program, which pays wherever collecting it is cheap. */
static void adapt_eden(const struct evacuation *evacuation, uint64_t pause_ns)
{
	uint64_t now = os_now_ns();
	size_t copied = evacuation->promoted + young.survivor_used + 1;
	size_t promoted = left_of(evacuation->promoted, evacuation->copied_from[REGION_OLD]);
	/* What is promoted costs about as much again, when the old generation is collected. */
	double later_ns = (double)evacuation->elapsed_ns * (double)promoted / (double)copied;
	double share = ((double)pause_ns + later_ns) / (double)(now - seen.last_young_ns);

	seen.last_young_ns = now;
	if (evacuation->eden_bytes < young.eden_size / 2)
		return;
	if (sizing.policy->promotes_all &&
	    (double)pause_ns > COLD_NS_PER_BYTE * (double)evacuation->eden_bytes)
		share *= COLD_SHARE_FACTOR;
	forecast_add(&seen.young_share, share);
	if (seen.young_share.mean > GROWING_SHARE)
		sizing.eden_wanted = max_size(2 * young.eden_size, CACHED_EDEN);
	else if (seen.young_share.mean < SHRINKING_SHARE)
		sizing.eden_wanted = max_size(young.eden_size / 4 * 3, CACHED_EDEN);
}

void adapt_after_young(const struct evacuation *evacuation, uint64_t pause_ns)
{
	seen.paused_ns += pause_ns;
	if (!seen.since_ns)
		seen.since_ns = os_now_ns() - pause_ns;
	if (!options.young_size)
		adapt_eden(evacuation, pause_ns);
	if (sizing.policy->promotes_all)
		return;
	adapt_tenuring(evacuation);
	if (!options.survivor_ratio)
		adapt_survivor_spaces(evacuation);
}

void adapt_growth(bool was_asked_for, uint64_t pause_ns)
{
	uint64_t now = os_now_ns();
	double share = (double)(seen.paused_ns + pause_ns) / (double)(now - seen.since_ns);

	/* A program that asks for a collection wants its memory back. Marking alone is cheap. */
	if (was_asked_for || sizing.policy->promotes_all)
		sizing.growth = 1;
	else if (share > COSTLY_SHARE)
		sizing.growth = clamp_double(sizing.growth * 1.5, 1, MAX_GROWTH);
	else if (share < CHEAP_SHARE)
		sizing.growth = clamp_double(sizing.growth / 1.5, 1, MAX_GROWTH);
	seen.since_ns = now;
	seen.paused_ns = 0;
}
