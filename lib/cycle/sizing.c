// SPDX-License-Identifier: MIT
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "os/os.h"
#include "space/young/young.h"
#include "thread/workers.h"
#include "trace/binding.h"
#include "trace/evacuate.h"
#include "trace/reachability.h"

_Static_assert((int)SAMPLED_AGES == (int)AGE_COUNT, "a young sample has every age");

struct policy policy;
static const struct collector *chosen; /* `collector` is set only when pgc_init is through */

int sizing_choose(const struct collector *choice, const struct limits *limits)
{
	chosen = choice;
	return policy_init(&policy, &choice->traits, &options, limits);
}

/*
 * Without a selective barrier, no round of cards would be shorter than the first. An audit of
 * software cards must not run beside the zeroing of cells.
 */
static bool can_overlap(void)
{
	unsigned int needed = PGC_BARRIER_CONCURRENT | PGC_BARRIER_SELECTIVE |
			      (options.audit ? PGC_BARRIER_PLAIN_STORES : 0);

	return chosen->is_concurrent && !binding->needs_whole_pauses &&
	       (pgc_barrier_capabilities(heap.barrier) & needed) == needed;
}

struct measurements *sizing_measure(void)
{
	static struct measurements now;

	now = (struct measurements){
		.now_ns = os_now_ns(),
		.old_used = chosen->space->old_used(),
		.old_footprint = sizing_old_footprint(),
		.old_regions = regions_bytes_of(OLD_KINDS),
		.used_regions = regions_bytes_of(USED_KINDS),
		.available_regions = regions_available() << heap.region_shift,
		.eden_used = young.eden_used,
		.survivor_used = young.survivor_used,
		.young_residents = young.resident_bytes,
		.inferred = inferred_bytes,
		.can_overlap = can_overlap(),
		.needs_whole_pauses = binding->needs_whole_pauses,
		.workers = workers_count(),
		.fault_ns = barrier_fault_ns(heap.barrier),
		.scan_ns = cards_tracked_bytes() / OS_PAGE_SIZE * PAGE_SCAN_NS,
	};
	now.live = now.old_used;
	if (chosen->algorithm->measure)
		chosen->algorithm->measure(&now);
	return &now;
}

/* This may look at every region. */
static const struct measurements *weigh(void)
{
	struct measurements *now = sizing_measure();

	now->weight = chosen->space->weigh();
	return now;
}

static void apply(void)
{
	const struct sizes *sizes = &policy.sizes;

	WRITE_ONCE(young.eden_size, sizes->eden_size);
	young.survivor_size = sizes->survivor_size;
	young.survivor_limit = sizes->survivor_limit;
	chosen->space->set_budget(&(struct space_budget){
		.capacity = sizes->capacity,
		.retained = sizes->retained,
		.young_size = sizes->young_size,
		.old_limit = sizes->old_limit,
		.comfortable = policy.bounds.comfortable,
		.overdraft = sizes->overdraft,
	});
}

void sizing_start(void)
{
	policy_start(&policy, weigh());
	apply();
	if (policy.traits.prefaults_at_start)
		chosen->space->expect_growth(0);
}

void sizing_after_young(const struct collection *collection, const struct evacuation *found,
			uint64_t pause_ns, uint64_t rearming_ns)
{
	struct young_sample sample = {
		.is_mixed = collection->is_mixed,
		.is_in_place = collection->is_in_place || found->was_undone || found->is_unmarked,
		.was_undone = found->was_undone,
		.survivors_overflowed = found->survivors_overflowed,
		.eden = found->eden_bytes,
		.survivors = found->survivor_bytes,
		.from_eden = found->copied_from[REGION_EDEN],
		.from_survivors = found->copied_from[REGION_SURVIVOR],
		.from_old = found->copied_from[REGION_OLD],
		.promoted = found->promoted,
		.promoted_pointer_free = found->promoted_pointer_free,
		.kept_weakly = found->kept_weakly,
		.bytes_by_age = found->bytes_by_age,
		.card_bytes = found->counts.cards_scanned * card_size(),
		.eden_has_cards = !object_model->can_move,
		.repeated_card_bytes = found->counts.repeated_cards * card_size(),
		.busy_cards = found->counts.busy_cards,
		.pause_ns = pause_ns,
		.tracing_ns = found->counts.elapsed_ns,
		.work_ns = found->counts.work_ns,
		.began_ns = found->began_ns,
		.burden_ns = found->burden_ns,
		.faults = found->faults,
		.rearming_ns = rearming_ns,
		.card_share =
			(double)found->counts.card_work_ns / (double)(found->counts.work_ns + 1),
	};

	policy_after_young(&policy, sizing_measure(), &sample, collection->wanted);
	apply();
	if (policy.traits.survivors != SURVIVORS_NONE)
		event_ages(policy.sizes.tenuring_threshold, options.tenuring_threshold,
			   young.survivor_size / 2, found->bytes_by_age);
	if (found->promoted)
		chosen->space->expect_growth(policy_growth_to_prepare(&policy, sizing_measure()));
}

void sizing_after_marking(size_t traced, size_t old_live)
{
	policy_after_marking(&policy, weigh(), traced, old_live);
	apply();
	if (policy.traits.sweeps_before_sizing)
		chosen->space->expect_growth(policy.sizes.expected_promotion);
}

void sizing_after_full(const struct collection *collection, uint64_t pause_ns)
{
	policy_after_full(&policy, weigh(), collection->wanted, releases_all(collection), pause_ns);
	apply();
}

void sizing_rebound(size_t min, size_t max, size_t slack_percent)
{
	policy_rebound(&policy, weigh(),
		       (struct bounds){ min, max, .slack_percent = slack_percent });
	apply();
}

bool sizing_overdraw(size_t wanted)
{
	if (!policy_overdraw(&policy, weigh(), wanted))
		return false;
	event_note("gc,ergo", "Passing heap-max for objects that only inferred pointers keep");
	apply();
	return true;
}

void sizing_repay(void)
{
	if (!policy.sizes.overdraft)
		return;
	policy_repay(&policy, chosen->space->old_used());
	apply();
}

struct outlook sizing_outlook(void)
{
	return policy_outlook(&policy, sizing_measure());
}

size_t sizing_old_footprint(void)
{
	return chosen->space->old_footprint();
}

struct pause_cost sizing_next_pause(void)
{
	return costs_of_young(&policy.costs, READ_ONCE(young.eden_used),
			      READ_ONCE(young.survivor_used));
}

bool sizing_is_overdue(void)
{
	return policy_is_overdue(&policy, sizing_old_footprint(), os_now_ns());
}
