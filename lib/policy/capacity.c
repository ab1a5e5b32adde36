// SPDX-License-Identifier: MIT
/* The capacity of the heap, and its division among the spaces. */
#include "policy/parts.h"

#define MIN_YOUNG_SIZE (128 * KIB)
#define TINY_HEAP (2 * MIB)
#define TRUSTED_GROWTH (24 * MIB)
/* Of the program's time, if all pages are watched. */
#define MOST_FAULT_SHARE 0.25

enum {
	/* In heaps' worth of allocation without a measurement: see capacity_needs_check. */
	MIN_PATIENCE = 16,
	MAX_PATIENCE = 128,
	MOST_OVERDRAFT = 7, /* times heap-max: a size may pin a buffer for each of its multiples */
	OVERDRAFT_SHARE = 64, /* no heap is sure to give the last part in so many of heap-max */
};

static size_t comfortable(const struct policy *policy)
{
	return policy->bounds.comfortable + READ_ONCE(policy->sizes.overdraft);
}

size_t capacity_hard_limit(const struct policy *policy)
{
	return max_size(policy->capacity.planned, comfortable(policy));
}

/* A larger old generation leaves young collections no room to work. */
static size_t full_at(const struct policy *policy)
{
	return capacity_hard_limit(policy) / 16 * 15;
}

size_t policy_headroom(const struct policy *policy, size_t footprint)
{
	return left_of(full_at(policy), footprint);
}

/* An interface may ask for more, for eden and the holes it leaves. Lasting edens leave none. */
static size_t default_slack_percent(const struct policy *policy)
{
	size_t asked = policy->bounds.slack_percent;

	if (!policy->tenuring.run)
		return asked;
	return max_size(asked / 3 * 2, min_size(asked, policy->traits.slack_percent));
}

static size_t slack_for(const struct policy *policy, size_t live)
{
	size_t percent = policy->settings->heap_slack ?: default_slack_percent(policy);

	return (double)live * policy->capacity.weight * (double)percent / 100;
}

/* What the young generation and the promotion from it can use, of `most`. */
static size_t young_needs(const struct policy *policy, size_t most)
{
	return min_size(2 * policy->eden.most + policy->capacity.planned / 16, most);
}

/* In a tight heap the young generation gives way, so that promotion still has room. */
static size_t young_share(const struct policy *policy, size_t old)
{
	size_t capacity = policy->sizes.capacity;

	return min_size(capacity / (policy->settings->young_ratio + 1),
			left_of(capacity, old) / 5 * 3);
}

static void size_young_generation(struct policy *policy, size_t old)
{
	struct sizes *sizes = &policy->sizes;
	size_t fixed = policy->settings->young_size, limit = capacity_hard_limit(policy);
	size_t least = min_size(policy->eden.least, left_of(limit, old) / 3);

	if (policy->traits.grows_on_demand) {
		/* If all survivors become old, an eden that followed them would feed its growth. */
		size_t basis = policy->traits.survivors == SURVIVORS_NONE ?
				       min_size(old, 2 * policy->sizes.traced) :
				       old;
		size_t room = max_size(young_needs(policy, slack_for(policy, basis) / 3),
				       max_size(fixed / 8 * 9, least));

		sizes->capacity = clamp_size(old + room, policy->capacity.planned, limit);
		policy->capacity.peak = max_size(policy->capacity.peak, sizes->capacity);
	}

	size_t unused = left_of(sizes->capacity, old), share = young_share(policy, old);
	size_t most = (double)policy->eden.most / (1 - 2 * policy->adaptive.survivor_share);
	size_t size = fixed ? min_size(fixed, unused / 10 * 9) : min_size(share, most);

	sizes->young_size = max_size(size, max_size(least, MIN_YOUNG_SIZE));
	sizes->young_room = share;
	/* Objects that start old get as much, before a heap that grows on demand looks again. */
	sizes->old_limit = policy->traits.grows_on_demand ?
				   old + share :
				   left_of(sizes->capacity, sizes->young_size);
}

static void divide_young_generation(struct policy *policy, size_t survivor_used)
{
	struct sizes *sizes = &policy->sizes;
	bool is_elastic = policy->traits.survivors == SURVIVORS_ELASTIC && adapts(policy) &&
			  !policy->settings->survivor_ratio;

	sizes->survivor_size = (double)sizes->young_size * policy->adaptive.survivor_share;
	sizes->survivor_limit = is_elastic ? sizes->young_size / 2 : sizes->survivor_size;

	size_t survivors = clamp_size(survivor_used, sizes->survivor_size, sizes->survivor_limit);

	/* One that is not used again gains nothing from the cache. */
	size_t wanted = policy->eden.tenures_in_place ? SIZE_MAX : policy->adaptive.eden_wanted;
	size_t room = sizes->young_size - sizes->survivor_size - survivors;

	/* The next nursery begins to fill before this one is free. */
	if (always_overlaps(policy) && !policy->settings->young_size)
		room = room / 4 * 3;
	sizes->eden_size = min_size(room, wanted);
	sizes->overlap =
		max_size(sizes->eden_size / 2, left_of(sizes->young_room, sizes->eden_size));
	sizes->expected_promotion =
		min_size(forecast_high(&policy->capacity.promoted), sizes->young_size);
}

/* Old data that has died fills no space, so nothing else would ever shrink the heap. */
bool capacity_needs_check(const struct policy *policy, const struct measurements *now)
{
	size_t capacity = policy->sizes.capacity, min = policy->bounds.min;

	return (policy->traits.checks_small_heaps || (capacity > min && now->old_used > min / 2)) &&
	       policy->capacity.allocated / policy->capacity.patience > capacity;
}

/* `needed` is `live` with the holes that are of no use, or with what may have died. */
static size_t room_beside(struct policy *policy, double weight, size_t live, size_t needed)
{
	policy->capacity.weight = weight;
	return (double)max_size(slack_for(policy, live), left_of(policy->bounds.min, needed)) *
	       policy->adaptive.growth;
}

static void size_heap(struct policy *policy, const struct measurements *now, size_t live,
		      size_t needed, size_t room, size_t limit)
{
	struct sizes *sizes = &policy->sizes;
	size_t before = policy->capacity.planned, fixed = policy->settings->young_size;
	bool was_a_check = capacity_needs_check(policy, now);

	if (fixed)
		room = max_size(room, fixed + max_size(live, fixed / 2));

	size_t capacity = clamp_size(min_size(needed + room, comfortable(policy)),
				     max_size(needed + needed / 8, policy->bounds.min), limit);

	sizes->capacity = policy->capacity.planned = capacity;
	eden_choose_range(policy, now);
	sizes->old_goal = capacity - young_needs(policy, left_of(capacity, needed) / 2);

	size_t room_end = min_size(capacity, full_at(policy));

	WRITE_ONCE(sizes->soft_stretch, left_of(room_end, needed) / 3);
	WRITE_ONCE(sizes->soft_limit, room_end - sizes->soft_stretch);

	policy->capacity.allocated = 0;
	if (capacity < before / 4 * 3 || capacity > before / 3 * 4)
		policy->capacity.patience = MIN_PATIENCE;
	else if (was_a_check)
		policy->capacity.patience = min_size(2 * policy->capacity.patience, MAX_PATIENCE);
}

/* Sizes everything anew. `extra` is live too, but not in the old generation yet. */
static void size_all(struct policy *policy, const struct measurements *now, size_t old_live,
		     size_t extra, size_t wanted)
{
	size_t live = old_live + extra + wanted, needed = now->old_footprint + extra + wanted;

	size_heap(policy, now, live, needed, room_beside(policy, now->weight, live, needed),
		  policy->bounds.max + policy->sizes.overdraft);
	size_young_generation(policy, now->old_footprint + wanted);
	divide_young_generation(policy, now->survivor_used);
}

static void set_overdraft(struct policy *policy, size_t bytes, size_t old_used)
{
	WRITE_ONCE(policy->sizes.overdraft, bytes);
	policy->capacity.old_at_overdraft = old_used;
}

static size_t due_overdraft(const struct policy *policy, size_t inferred)
{
	size_t max = policy->bounds.max;

	if (inferred < max / OVERDRAFT_SHARE)
		return 0;
	return min_size(inferred, min_size(left_of(policy->ceiling, max), MOST_OVERDRAFT * max));
}

void capacity_after_full(struct policy *policy, const struct measurements *now, size_t wanted)
{
	/* Or a forecast that never fits would never be corrected by a young collection. */
	policy->capacity.promoted.mean /= 2;
	policy->capacity.promoted.deviation /= 2;
	policy->sizes.traced = now->old_used;
	policy->capacity.is_growing = false;
	policy->capacity.last_freed = 0;
	if (policy->traits.survivors == SURVIVORS_NONE)
		tenuring_after_full(policy);
	policy->sizes.retained = policy->capacity.peak = 0;
	set_overdraft(policy,
		      min_size(policy->sizes.overdraft, due_overdraft(policy, now->inferred)),
		      now->old_used);
	size_all(policy, now, now->old_used, now->young_residents, wanted);
}

bool policy_overdraw(struct policy *policy, const struct measurements *now, size_t wanted)
{
	size_t due = due_overdraft(policy, now->inferred);

	if (due <= policy->sizes.overdraft)
		return false;
	set_overdraft(policy, due, now->old_used);
	capacity_after_full(policy, now, wanted);
	return true;
}

/* Only a full collection says which objects it has freed, so others are taken to free those. */
void policy_repay(struct policy *policy, size_t old_used)
{
	size_t freed = left_of(policy->capacity.old_at_overdraft, old_used);

	set_overdraft(policy, left_of(policy->sizes.overdraft, freed), old_used);
}

/* Unless the sweep has shown what is free, the young generation keeps its size. */
void capacity_after_marking(struct policy *policy, const struct measurements *now, size_t traced,
			    size_t old_live)
{
	bool is_growing =
		policy->traits.trusts_growth && traced > policy->capacity.old_at_marking / 8 * 7;
	/* Dead objects that became old meanwhile can hold much, but seldom twice in a row. */
	size_t live = (is_growing ? traced : min_size(traced, policy->sizes.traced)) +
		      now->young_residents;
	size_t needed = old_live + now->young_residents;
	size_t room = room_beside(policy, now->weight, live, needed);

	policy->capacity.is_growing = is_growing;
	policy->capacity.last_freed = left_of(policy->capacity.old_at_marking, traced);
	policy->capacity.tenured_last_cycle = policy->capacity.tenured;
	policy->capacity.tenured = 0;
	/* Unless data has died, the next cycle will need what this one did. */
	policy->sizes.retained = traced >= policy->sizes.traced / 4 * 3 ? policy->capacity.peak : 0;
	policy->capacity.peak = 0;
	policy->sizes.traced = traced;
	/* `old_live` includes what died meanwhile, so only a full collection raises the limit. */
	size_heap(policy, now, live, needed, max_size(left_of(live + room, needed), room / 2),
		  capacity_hard_limit(policy));
	if (!policy->traits.sweeps_before_sizing)
		return;
	size_young_generation(policy, now->old_footprint);
	divide_young_generation(policy, now->survivor_used);
}

void policy_start(struct policy *policy, const struct measurements *now)
{
	policy->sizes.tenuring_threshold = policy->settings->tenuring_threshold;
	policy->capacity.patience = MIN_PATIENCE;
	adapt_start(policy);
	overlap_start(policy, now);
	capacity_after_full(policy, now, 0);
}

/* As in HotSpot: the first age at which the survivors fill half of their space. */
static unsigned int choose_tenuring_threshold(const struct policy *policy, const size_t *by_age)
{
	unsigned int age = 1;
	size_t total = 0;

	while (age < SAMPLED_AGES && (total += by_age[age]) <= policy->sizes.survivor_size / 2)
		age++;
	return policy->adaptive.retry_in ? 0 : min_size(age, policy->settings->tenuring_threshold);
}

void policy_after_young(struct policy *policy, const struct measurements *now,
			const struct young_sample *sample, size_t wanted)
{
	struct sizes *sizes = &policy->sizes;
	/* An eden that was collected early tells little about a full one. */
	bool is_representative = sample->eden >= sizes->eden_size / 2;

	/* How much survived is not known, but the next eden had better be small. */
	if (sample->was_undone)
		forecast_add(&policy->costs.eden_survival, 1);
	if (!sample->is_in_place) {
		costs_learn(&policy->costs, sample, is_representative, now->now_ns);
		overlap_after_young(policy, now, sample, is_representative);
		if (adapts(policy))
			adapt_after_young(policy, now, sample, is_representative);
	}
	if (policy->traits.survivors == SURVIVORS_NONE)
		tenuring_after_young(policy, now, sample, is_representative);
	forecast_add(&policy->capacity.promoted, left_of(sample->promoted, sample->from_old));
	policy->capacity.allocated += sample->eden;
	policy->capacity.tenured += sample->promoted;
	if (policy->traits.grows_on_demand) {
		eden_choose_range(policy, now);
		size_young_generation(policy, now->old_footprint + wanted);
	}
	divide_young_generation(policy, now->survivor_used);
	sizes->tenuring_threshold = choose_tenuring_threshold(policy, sample->bytes_by_age);
}

/*
 * A thread that touches fresh memory holds up each pause's flushes of the TLB. So with short pauses
 * that is got over with: an old generation on its way to heap-min is prepared to double.
 */
size_t policy_growth_to_prepare(struct policy *policy, const struct measurements *now)
{
	size_t expected = policy->sizes.expected_promotion;

	if (!policy->traits.prefaults_at_start || now->old_regions <= policy->capacity.prepared_at)
		return expected;
	policy->capacity.prepared_at = now->old_regions;
	return max_size(expected, min_size(now->old_regions,
					   left_of(policy->settings->heap_min, now->used_regions)));
}

void policy_rebound(struct policy *policy, const struct measurements *now, struct bounds wish)
{
	const struct bounds *first = &policy->first_bounds, *last = &policy->bounds;

	wish.max = min_size(wish.max, first->max);
	wish.min = clamp_size(wish.min, first->min, wish.max);
	wish.comfortable = clamp_size(first->comfortable, wish.min, wish.max);
	if (wish.min == last->min && wish.max == last->max &&
	    wish.slack_percent == last->slack_percent)
		return;
	policy->bounds = wish;
	size_all(policy, now, min_size(policy->sizes.traced, now->old_used), 0, 0);
}

/*
 * Only the end of a cycle shows whether the growth goes on, and young collections that follow each
 * other at once can keep it from ending. So growth is trusted only so far in one cycle.
 */
static bool may_be_growing(const struct policy *policy, size_t footprint)
{
	return policy->capacity.is_growing &&
	       footprint < policy->capacity.old_at_marking / 4 * 5 + TRUSTED_GROWTH;
}

struct outlook policy_outlook(const struct policy *policy, const struct measurements *now)
{
	const struct sizes *sizes = &policy->sizes;
	size_t limit = capacity_hard_limit(policy), roomy = policy->bounds.comfortable;
	size_t footprint = now->old_footprint, headroom = policy_headroom(policy, footprint);
	size_t promotion = min_size(sizes->expected_promotion, now->eden_used + now->survivor_used);
	double fault_share = policy->costs.busy_cards_per_ns.mean * (double)now->fault_ns;

	return (struct outlook){
		/* Holes may be too small for what is promoted, and a cgroup counts them too. */
		.reserve = now->old_regions <= limit / 8 * 9 ? headroom : 0,
		.free = min_size(now->available_regions, left_of(limit, now->used_regions)),
		/* As in HotSpot: the more room is left, the longer. */
		.soft_lifetime_ms = left_of(roomy, now->old_used) / KIB *
				    policy->settings->soft_ms_per_mib / KIB,
		.promotion_fits = footprint + promotion <= sizes->old_limit &&
				  promotion <= now->available_regions + now->promotion_holes,
		.needs_check = capacity_needs_check(policy, now),
		.is_past_plan = footprint > full_at(policy) ||
				(footprint > sizes->old_goal && !may_be_growing(policy, footprint)),
		.is_crowded_by_holes = left_of(footprint, now->old_used) >
				       2 * left_of(roomy, footprint) + roomy / 16,
		.holds_idle_memory =
			now->used_regions > 2 * max_size(sizes->capacity, sizes->retained),
		/* Only while a scan of every page stays near the target. */
		.prefers_scans = fault_share > MOST_FAULT_SHARE &&
				 now->scan_ns < policy->pause_target / 4 * 5,
		.is_tiny = footprint < TINY_HEAP,
	};
}
