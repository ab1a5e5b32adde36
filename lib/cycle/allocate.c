// SPDX-License-Identifier: MIT
#include "cycle/allocate.h"
#include "base/options.h"
#include "cycle/cell_young.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "cycle/throttle.h"
#include "heap/prefault.h"
#include "inspect/profile.h"
#include "os/os.h"
#include "policy/overhead.h"
#include "roots/stale_slots.h"
#include "space/sampler.h"
#include "thread/background.h"
#include "thread/cursors.h"
#include "thread/stop.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"
#include "trace/refine.h"

#include <errno.h>

enum { STRESS_YOUNG_PER_FULL = 8, MOST_NAPS = 20 };

const struct collector *collector;
static struct overhead overhead;

/* Under the heap lock. With `insist`, only heap-max is a limit. */
static bool claim(struct request *request, bool insist)
{
	sizing_repay();
	if (!collector->space->claim(request, insist))
		return false;

	struct heap_usage usage = measure_usage();

	event_usage(&usage);
	return true;
}

static enum scope collect(const struct collection *collection)
{
	background_exclude();

	enum scope covered = collector->collect(*collection);

	collector->space->end_collection(covered >= SCOPE_FULL, releases_all(collection));
	background_admit();
	return covered;
}

/* heap-max, unless the system has set a lower bound. */
static size_t heap_bound(void)
{
	size_t limit = policy.bounds.max + policy.sizes.overdraft;

	return READ_ONCE(heap.was_refused) ? min_size(range_size(heap_range()), limit) : limit;
}

static enum scope collect_and_time(const struct collection *collection)
{
	if (!overhead_is_tight(collector->space->old_used(), heap_bound())) {
		overhead = (struct overhead){ 0 };
		return collect(collection);
	}

	uint64_t began = os_now_ns(), cpu = os_cpu_ns();
	enum scope covered = collect(collection);

	overhead_add(&overhead, began, os_now_ns(), os_cpu_ns() - cpu);
	return covered;
}

/*
 * A thread that has not run since the last pause shows the same stale words again. Given a moment,
 * one that allocates comes to wait for the lock, where its registers and deeper frames are no
 * roots.
 */
static void let_threads_move_on(void)
{
	for (unsigned int naps = 0; mutators->next && naps < MOST_NAPS; naps++) {
		bool have_woken = !stop_has_sleepers();

		os_sleep(NS_PER_MS);
		if (have_woken)
			break;
	}
}

/* Allocates without letting go of the lock, so that no other thread takes the room first. */
static void collect_and_claim(void *argument)
{
	struct request *request = argument;
	struct collection collection = { .cause = "Allocation Failure",
					 .wanted = request->starts_old ? request->cell_size : 0,
					 .is_for_allocation = true,
					 .may_overlap = true };
	bool may_collect = binding->allows_collection(false);
	bool is_judged = overhead_is_suspected(&overhead) && !request->is_optional;
	/* Another thread may have collected while this one waited. */
	bool claimed = !request->is_refused && claim(request, !may_collect);

	if (is_judged || request->is_refused)
		collection.scope = SCOPE_FULL;
	for (; may_collect && !claimed; is_judged = false) {
		uint32_t before = heap.collections;
		enum scope covered = collect_and_time(&collection);

		if (request->is_refused)
			request->is_refused = overhead_persists(&overhead, sizing_measure()->live);
		else if (is_judged)
			request->is_refused =
				overhead_judge(&overhead, sizing_measure()->live, heap_bound());
		claimed = !request->is_refused && claim(request, covered >= SCOPE_FULL);
		if (claimed || covered >= (request->is_optional ? SCOPE_FULL : SCOPE_THOROUGH))
			break;
		/* The room may be in a nursery whose collection has not ended, or was put off. */
		if (collection.may_overlap && (cycle_young_step() || heap.collections == before)) {
			collection.may_overlap = false;
			continue;
		}
		collection.scope = covered < SCOPE_FULL ? SCOPE_FULL : SCOPE_THOROUGH;
		collection.is_last_resort = collection.scope == SCOPE_THOROUGH;
		if (collection.is_last_resort) {
			collection.wanted = request->cell_size;
			let_threads_move_on();
			stale_slots_find();
		}
	}
	stale_slots_forget();
	if (!claimed && collection.is_last_resort && sizing_overdraw(collection.wanted)) {
		request->is_refused = false;
		claimed = claim(request, true);
	}
	if (claimed)
		collector->space->fill(request);
	world_leave_frames(0);
}

static void *fail_full(const struct request *request)
{
	if (heap_bound() < policy.bounds.max && request->cell_size < policy.bounds.max)
		fail(ENOMEM,
		     "no room for an object of %zu bytes: the heap has %zu MiB, and the process can map no more",
		     request->size, heap_bound() / MIB);
	else if (request->is_refused)
		fail(ENOMEM,
		     "the live data keeps growing near heap-max=%zum, and collections take most of the time",
		     policy.bounds.max / MIB);
	else
		fail(ENOMEM, "no room for an object of %zu bytes within heap-max=%zum",
		     request->size, policy.bounds.max / MIB);
	return NULL;
}

static enum scope stress_scope(size_t round)
{
	if (round % STRESS_YOUNG_PER_FULL)
		return SCOPE_YOUNG;
	/* Full collections must leave cycles the time to end. */
	return round / STRESS_YOUNG_PER_FULL % STRESS_YOUNG_PER_FULL ? SCOPE_CYCLE : SCOPE_FULL;
}

static void stress(void)
{
	static __thread size_t allocations;

	if (++allocations % options.stress == 0)
		collect_for((struct demand){ stress_scope(allocations / options.stress), "Stress",
					     .is_unasked = true, .may_overlap = true });
}

/* Pauses run here, and would find the same stale word in the allocation's frames each time. */
static no_inline void poll_cycle(const struct request *request)
{
	/* Starting a thread calls malloc, which may be the program's, and allocate here. */
	uintptr_t outer_object = this_mutator.new_object;

	WRITE_ONCE(this_mutator.new_object, request->object);
	world_leave_frames(request->callers_sp ?: (uintptr_t)__builtin_dwarf_cfa());
	cycle_poll();
	/* Between rare pauses they end. */
	if (READ_ONCE(heap.collections) && prefault_has_work())
		workers_start();
	world_leave_frames(0);
	WRITE_ONCE(this_mutator.new_object, outer_object);
}

/* Its holder may be assisting, if there is concurrent work. */
static void lock_heap(void)
{
	if (heap_try_lock(false))
		return;
	if (cycle_step() || cycle_young_step())
		event_stall_may_begin();
	heap_lock();
}

void *allocate(struct request *request)
{
	if (request->cell_size >= policy.first_bounds.max)
		return fail_full(request);
	if (sampler_is_on()) {
		cursors_set_busy(true);
		collector->space->sample(request);
		cursors_set_busy(false);
	}
	/* The request has no object until this thread holds the lock, and so cannot be stopped. */
	world_leave_frames(request->callers_sp);
	if (options.stress)
		stress();
	if (policy.traits.throttle != THROTTLE_NEVER)
		throttle(request->supply, request->starts_old);
	lock_heap();
	world_leave_frames(0);
	refine_step();

	bool claimed = !request->is_refused && claim(request, !binding->allows_collection(false));

	cursors_set_busy(true);
	heap_unlock();
	if (claimed)
		collector->space->fill(request);
	cursors_set_busy(false);
	if (!claimed) {
		event_stall_may_begin();
		prefault_urgent();
		workers_start();
		world_leave_frames(request->callers_sp);
		world_exclusive(collect_and_claim, request);
	}
	event_stall_end();
	if (unlikely(sampler.is_due))
		profile_record(request->object, request->callers_sp);
	poll_cycle(request);
	return request->object ? (void *)request->object : fail_full(request);
}

static void meet_demand(void *argument)
{
	struct demand *demand = argument;

	demand->is_met = binding->allows_collection(!demand->is_unasked);
	if (!demand->is_met)
		return;
	collect(&(struct collection){ demand->scope, demand->cause,
				      .may_overlap = demand->may_overlap,
				      .is_last_resort = demand->is_last_resort });
	if (demand->sequel)
		demand->sequel(demand->argument);
}

bool collect_for(struct demand demand)
{
	workers_start();
	world_exclusive(meet_demand, &demand);
	cycle_poll();
	return demand.is_met;
}

bool collect_now(enum scope scope, const char *cause)
{
	return collect_for((struct demand){ scope, .cause = cause });
}

static void collect_young_and_run(const char *cause, void (*job)(void *unused))
{
	collect_for((struct demand){ SCOPE_YOUNG, cause, .sequel = job });
}

int open_space(const struct collector *chosen)
{
	size_t largest = options.large_object ?: chosen->traits.small_object;
	size_t half = policy.region_size / 2;

	return chosen->space->open(&(struct space_policy){
		.reserved = policy.reserved,
		.max = policy.bounds.max,
		.region_size = policy.region_size,
		.pretenure_cell = largest ? min_size(size_with_header(largest), half) : half,
		.small_object = chosen->traits.small_object,
		.useful_hole = chosen->useful_hole,
		.pause_target = policy.pause_target,
		.tenures_in_place = chosen->traits.tenures_in_place,
		.reclaims_large = chosen->reclaims_large,
		.large_name = chosen->large_name,
		.young_is_due = cell_young_is_due,
		.collect_young = collect_young_and_run,
	});
}
