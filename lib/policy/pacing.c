// SPDX-License-Identifier: MIT
/* When a cycle starts, and how much a thread that outruns it is slowed. */
#include "policy/parts.h"

/* For the sweep, and for a program that speeds up. */
#define SAFETY 1.5
#define FIRST_MARKING_NS_PER_BYTE 0.15
#define LEAST_PERIOD_NS (10 * NS_PER_SECOND)
/* A marking takes about a nanosecond for each byte, so these take 4% of a CPU at most. */
#define PERIOD_NS_PER_BYTE 25
/* For cards that are full of pointers. */
#define RESCAN_NS_PER_BYTE 0.3
#define MOST_PATIENCE_NS (3600 * NS_PER_SECOND)

enum { PUNCTUAL_TRIES = 4, MOST_WHOLE_CYCLES = 8 };

static bool is_tenuring(const struct policy *policy)
{
	return policy->eden.tenures_in_place || policy->eden.in_place_in_a_row;
}

/*
 * Medium objects fill their holes first. If a cycle waited until those are used up, each would let
 * the heap grow. Near the limit they count all the same, since nothing else can go there.
 */
static size_t paced_footprint(const struct policy *policy, const struct measurements *now)
{
	size_t room =
		left_of(policy_headroom(policy, now->old_footprint), policy_last_stretch(policy));

	return left_of(now->old_footprint, min_size(now->medium_holes, room));
}

static void sample(struct policy *policy, const struct measurements *now, size_t goal)
{
	size_t footprint = paced_footprint(policy, now);
	/*
	 * What becomes old during a cycle outlives it, so most of the room is used first: unless
	 * all of eden does, which would leave a late cycle no time.
	 */
	size_t wait = left_of(goal, footprint) / 5 * (is_tenuring(policy) ? 1 : 3);
	size_t floor = footprint + max_size(wait, left_of(policy->sizes.capacity, footprint) / 16);

	if (policy->pacing.sampled_ns) {
		floor = min_size(floor, policy->pacing.floor);
		forecast_add(&policy->pacing.bytes_per_ns,
			     (double)left_of(footprint, policy->pacing.footprint) /
				     (double)(now->now_ns - policy->pacing.sampled_ns + 1));
	}
	policy->pacing.floor = floor;
	policy->pacing.sampled_ns = now->now_ns;
	policy->pacing.footprint = footprint;
}

static size_t goal_without_stalls(const struct policy *policy, size_t footprint)
{
	size_t stretch = policy_last_stretch(policy),
	       limit = footprint + policy_headroom(policy, footprint);

	return min_size(policy->sizes.old_goal, stretch ? left_of(limit, stretch) : SIZE_MAX);
}

bool policy_needs_cycle(struct policy *policy, const struct measurements *now, size_t wanted)
{
	size_t footprint = paced_footprint(policy, now);
	size_t goal = goal_without_stalls(policy, now->old_footprint);

	/* Eden has no other bound, and the cycle shares its thread with young collections. */
	if (always_overlaps(policy))
		goal = min_size(goal, (policy->sizes.capacity + policy->sizes.traced) / 2);
	if (capacity_needs_check(policy, now))
		return true;
	sample(policy, now, goal);

	/* The first cycle, too, should end before threads stall. */
	double ns = policy->pacing.marking_ns.has_samples || !policy_last_stretch(policy) ?
			    forecast_high(&policy->pacing.marking_ns) :
			    FIRST_MARKING_NS_PER_BYTE * (double)footprint;
	size_t lead = clamp_double(SAFETY * forecast_high(&policy->pacing.bytes_per_ns) * ns, 0,
				   (double)goal);

	/* The next chance comes only after another young collection. */
	footprint += wanted + policy->sizes.expected_promotion;
	return footprint >= max_size(policy->pacing.floor, left_of(goal, lead));
}

bool policy_wants_cycle(struct policy *policy, const struct measurements *now, size_t wanted)
{
	size_t percent = policy->settings->marking_trigger;

	if (!percent)
		return policy_needs_cycle(policy, now, wanted);
	return capacity_needs_check(policy, now) ||
	       now->old_footprint + wanted >= policy->bounds.max / 100 * percent;
}

enum cycle_extent policy_choose_extent(struct policy *policy, const struct measurements *now,
				       size_t recent)
{
	size_t live = policy->sizes.traced, growth = left_of(now->old_footprint, live);
	size_t room = left_of(goal_without_stalls(policy, now->old_footprint), live);

	if (policy->pacing.whole_cycles_due) {
		policy->pacing.whole_cycles_due--;
		return EXTENT_WHOLE;
	}
	/* A whole cycle costs little more, or is needed for what the partial ones have left. */
	if (live < room / 8 || left_of(growth, recent) > room / 2 ||
	    policy->settings->marking_trigger || capacity_needs_check(policy, now))
		return EXTENT_WHOLE;
	/* It takes little time, and whatever is alive just then outlasts it. */
	if (is_tenuring(policy) && recent < room / 3 && growth < room / 4 * 3)
		return EXTENT_NOT_YET;
	return recent > room / 6 ? EXTENT_RECENT : EXTENT_WHOLE;
}

void policy_after_partial_marking(struct policy *policy, size_t recent, size_t traced)
{
	unsigned int *last = &policy->pacing.last_whole_cycles;

	*last = traced > recent / 2 ? clamp_size(2 * (size_t)*last, 1, MOST_WHOLE_CYCLES) : 0;
	policy->pacing.whole_cycles_due = *last;
}

void policy_cycle_begins(struct policy *policy, const struct measurements *now)
{
	policy->pacing.marking_began_ns = now->now_ns;
	policy->pacing.patience_ns = policy->pause_target / 4;
	policy->pacing.sampled_ns = 0;
	policy->capacity.old_at_marking = now->old_used;
}

static uint64_t take_patience(struct policy *policy)
{
	uint64_t ns = policy->pacing.patience_ns;

	policy->pacing.patience_ns = min_size(ns + ns / 2, MOST_PATIENCE_NS);
	return ns;
}

uint64_t policy_assist_ns(struct policy *policy)
{
	return max_size(take_patience(policy), policy->sizes.young_budget_ns);
}

/* After a young collection, its roots and cards are scanned again, however long one waits. */
uint64_t policy_cell_remark_ns(struct policy *policy, uint64_t spent_ns)
{
	return take_patience(policy) + spent_ns;
}

uint64_t policy_remark_ns(const struct policy *policy, uint64_t spent_ns, size_t rescanned,
			  unsigned int failed_tries)
{
	/* Another try costs another pause, so a very brief one is no gain. */
	uint64_t budget = max_size(policy->pause_budget, policy->pause_target / 5 * 2);
	/* Where the rest of the pause is long anyway, as without a barrier, haste gains little. */
	uint64_t ns = max_size(left_of(budget, spent_ns), max_size(budget, spent_ns) / 2);

	/* No other try would find fewer of those cards, and each young pause scans them too. */
	ns += (uint64_t)(RESCAN_NS_PER_BYTE * (double)rescanned);
	for (unsigned int try = PUNCTUAL_TRIES; try <= failed_tries; try++)
		ns += ns / 2 + 1;
	return ns;
}

void policy_after_marking(struct policy *policy, const struct measurements *now, size_t traced,
			  size_t old_live)
{
	/* A program that stops allocating leaves the last pause waiting, which says nothing. */
	uint64_t ns = min_size(now->now_ns - policy->pacing.marking_began_ns,
			       NS_PER_SECOND + 10 * old_live);

	forecast_add(&policy->pacing.marking_ns, (double)ns);
	WRITE_ONCE(policy->pacing.measured_ns, now->now_ns);
	adapt_growth(policy, now->now_ns, false, ns / 4);
	capacity_after_marking(policy, now, traced, old_live);
}

void policy_after_full(struct policy *policy, const struct measurements *now, size_t wanted,
		       bool was_asked_for, uint64_t pause_ns)
{
	WRITE_ONCE(policy->pacing.measured_ns, now->now_ns);
	policy->pacing.sampled_ns = 0;
	adapt_growth(policy, now->now_ns, was_asked_for, pause_ns);
	capacity_after_full(policy, now, wanted);
}

bool policy_is_overdue(const struct policy *policy, size_t footprint, uint64_t now_ns)
{
	uint64_t period =
		max_size(LEAST_PERIOD_NS, PERIOD_NS_PER_BYTE * READ_ONCE(policy->sizes.traced));

	/* Another thread may have measured since this one read the clock. */
	return !policy->settings->marking_trigger && footprint > READ_ONCE(policy->bounds.min) &&
	       now_ns > READ_ONCE(policy->pacing.measured_ns) + period;
}

size_t policy_last_stretch(const struct policy *policy)
{
	return policy->traits.throttle == THROTTLE_NEAR_LIMIT ? capacity_hard_limit(policy) / 8 : 0;
}

/* A nanosecond for each byte, until a cycle has shown better. */
static double marking_ns(const struct policy *policy, size_t footprint)
{
	return policy->pacing.marking_ns.has_samples ? policy->pacing.marking_ns.mean :
						       (double)footprint;
}

/* The share of a whole marking that each old byte costs. It grows as the room shrinks. */
static double markings_per_byte(const struct policy *policy, size_t footprint)
{
	if (policy->traits.throttle == THROTTLE_NEAR_LIMIT) {
		/* The limit may have fallen since the caller saw room. */
		double room = max_size(policy_headroom(policy, footprint), 1);
		double last = policy_last_stretch(policy);

		/* With half of the stretch left, all of it would take as long as a marking. */
		return room < last ? 1 / room - 1 / last : 0;
	}

	double stretch = max_size(READ_ONCE(policy->sizes.soft_stretch), MIB);
	double excess = left_of(footprint, READ_ONCE(policy->sizes.soft_limit));

	/* By the end of the stretch, the delays add up to one marking. */
	return 2 * clamp_double(excess / stretch, 0, 2) / stretch;
}

double policy_delay_ns(const struct policy *policy, size_t footprint, size_t bytes, bool starts_old)
{
	double promoted = (double)policy->sizes.expected_promotion /
			  (double)(READ_ONCE(policy->sizes.eden_size) + 1);

	return (double)bytes * (starts_old ? 1 : clamp_double(promoted, 0, 1)) *
	       marking_ns(policy, footprint) * markings_per_byte(policy, footprint);
}

double policy_longest_delay_ns(const struct policy *policy, size_t footprint)
{
	return clamp_double(marking_ns(policy, footprint), 0, (double)policy->pause_target);
}
