// SPDX-License-Identifier: MIT
#include "api/profile.h"
#include "api/queries.h"
#include "api/snapshot.h"
#include "base/options.h"
#include "inspect/profile.h"
#include "space/sampler.h"
#include "thread/world.h"

#include <unistd.h>

/* Under the heap lock. The sampler is on while either is set. */
static bool is_kept_on;
static unsigned int profiles_under_way;

/* An interval of 0 is any. */
static int turn_on(size_t interval)
{
	if (!sample_interval)
		return profile_start(interval ?: DEFAULT_SAMPLE_INTERVAL);
	if (interval && interval != sample_interval)
		return fail(EBUSY, "it is sampling already, with an interval of %zu bytes",
			    sample_interval);
	return 0;
}

static void turn_off_if_unused(void)
{
	if (sample_interval && !is_kept_on && !profiles_under_way)
		profile_stop();
}

void sampling_init(void)
{
	is_kept_on = options.sample && !turn_on(options.sample);
	if (options.sample && !is_kept_on)
		print_notice("%s", last_failure());
}

void sampling_fork_child(void)
{
	profiles_under_way = 0;
	turn_off_if_unused();
}

/* Returns the interval from before, or -1 through fail(). */
static int64_t apply(enum sampling_action action, size_t interval)
{
	HOLD_HEAP_LOCK;
	int64_t before = (int64_t)sample_interval;

	if (action == SAMPLING_START && turn_on(interval))
		return -1;
	if (action != SAMPLING_ASK)
		is_kept_on = action == SAMPLING_START;
	turn_off_if_unused();
	return before;
}

int serve_sampling(const struct query *query, int output)
{
	int64_t before = apply(query->numbers[0], min_size(query->numbers[1], MAX_SAMPLE_INTERVAL));

	if (before >= 0 && write(output, &before, sizeof(before)) != sizeof(before))
		return fail(errno, "cannot reply: %m");
	return before < 0 ? -1 : 0;
}

static int begin_profile(size_t interval)
{
	HOLD_HEAP_LOCK;
	if (turn_on(interval))
		return -1;
	profiles_under_way++;
	return 0;
}

int serve_profile(const struct query *query, int output)
{
	if (begin_profile(min_size(query->numbers[1], MAX_SAMPLE_INTERVAL)))
		return -1;

	int result = query_wait(output, query->numbers[0]) ?
			     snapshot_run("Allocation Profile", profile_write, output, NULL) :
			     fail(EPIPE, "nobody waits for the profile");

	HOLD_HEAP_LOCK;
	profiles_under_way--;
	turn_off_if_unused();
	return result;
}
