// SPDX-License-Identifier: MIT
#include "cycle/pauses.h"
#include "base/options.h"
#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "roots/hidden/torn_slots.h"
#include "roots/prescan.h"
#include "space/young/young.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"
#include "trace/evacuate.h"
#include "verify/verify.h"
#include "weak/references.h"

/* Roughly, for small pages. */
enum { RELEASED_BYTES_PER_NS = 16 };

static struct {
	enum pause_kind kind;
	uint64_t started_ns, last_rearming_ns;
	bool has_harvested, has_rearmed, has_verified, next_is_alone;
} running;

static const struct collection incidental = { .scope = SCOPE_YOUNG };

struct heap_usage measure_usage(void)
{
	struct heap_usage usage = { .used = 0 };

	collector->space->measure(&usage);
	for (size_t i = 0; i < usage.space_count; i++)
		usage.used += usage.spaces[i].used;
	usage.capacity = max_size(policy.sizes.capacity, usage.used);
	usage.spaces[usage.space_count++] =
		(struct space_usage){ "Metaspace", SPACE_META, metaspace_used(),
				      align_up(metaspace_used(), OS_PAGE_SIZE) };
	return usage;
}

void pause_harvest(void)
{
	if (!running.has_harvested)
		PHASE("Harvest Cards", cards_harvest());
	running.has_harvested = true;
}

void pause_begin(enum pause_kind kind, const char *name, const char *cause)
{
	/* For the sizing model, roots that are read ahead of the stop are a part of it. */
	running.started_ns = os_now_ns();
	binding->before_pause();
	prescan_own_stack();

	struct heap_usage before = measure_usage();
	bool is_alone = kind != PAUSE_FULL && !options.workers &&
			(running.next_is_alone ||
			 sizing_next_pause().shared < (double)policy.traits.worth_sharing_ns);

	running.kind = kind;
	running.has_harvested = running.has_rearmed = running.has_verified = running.next_is_alone =
		false;
	event_pause_begin(kind, name, cause);
	event_world_stopped(prescan_and_stop(&running.started_ns), &before);
	WRITE_ONCE(heap.is_paused, true);
	references_set_soft_lifetime(sizing_outlook().soft_lifetime_ms);
	workers_wake(is_alone ? 1 : workers_count(), true);
	event_workers(workers_awake());
	barrier_share_harvests(heap.barrier, workers_awake() > 1 ? workers_run : NULL);
	if (collector->algorithm->begin_pause)
		collector->algorithm->begin_pause();
	binding->has_stopped();
	if (options.verify) {
		pause_harvest();
		PHASE("Verify Before", verify_before());
		running.started_ns = os_now_ns();
	}
}

void pause_next_alone(void)
{
	running.next_is_alone = true;
}

void pause_verify(void)
{
	if (options.verify && !running.has_verified)
		PHASE("Verify After", verify_after());
	running.has_verified = true;
}

void pause_rearm(void)
{
	uint64_t started = os_now_ns();

	if (running.has_rearmed)
		return;
	/* Each flush of the TLB waits for every CPU that is running a thread of the process. */
	barrier_share_harvests(heap.barrier, NULL);
	workers_dismiss();
	cards_end_pause();
	running.has_rearmed = true;
	running.last_rearming_ns = os_now_ns() - started;
}

void pause_end(void)
{
	if (collector->algorithm->end_pause)
		collector->algorithm->end_pause();
	/* First, or the barrier could forget that a callback has moved a pointer. */
	pause_rearm();
	pause_verify();
	torn_slots_restore();
	binding->has_swept();
	heap.collections++;
	WRITE_ONCE(heap.is_paused, false);

	struct heap_usage after = measure_usage();

	barrier_report_usage(heap.barrier);
	event_resuming(&after);
	world_resume();
	event_pause_end();
	event_heap_range(heap_range());
	workers_prefault();
	collector->space->trim(running.kind == PAUSE_FULL || !policy.pause_target ?
				       SIZE_MAX :
				       policy.pause_target * RELEASED_BYTES_PER_NS);
	binding->after_pause();
}

bool pause_scan_roots(struct root_visitor *visitor, bool only_young)
{
	return options.verify ? verify_roots(visitor) : binding->scan_roots(visitor, only_young);
}

bool pause_scan_all_roots(struct root_visitor *visitor)
{
	return pause_scan_roots(visitor, false);
}

uint64_t pause_length(void)
{
	return os_now_ns() - running.started_ns;
}

bool pause_collect_young(const struct collection *collection)
{
	struct evacuation found = { .eden_bytes = young.eden_used,
				    .survivor_bytes = young.survivor_used };

	collection = collection ?: &incidental;
	pause_harvest();
	collector->algorithm->collect_young(collection, &found);
	sizing_after_young(collection, &found, pause_length(), running.last_rearming_ns);
	/* The others go on to a full collection, with that as its cause. */
	if (found.promotion_failed && collector->is_concurrent)
		event_note("gc", "To-space exhausted");
	return !found.promotion_failed;
}

void pause_learn_young(const struct evacuation *found, uint64_t pause_ns)
{
	sizing_after_young(&incidental, found, pause_ns, running.last_rearming_ns);
}

bool pause_young(const struct collection *collection)
{
	pause_begin(PAUSE_YOUNG, "Pause Young", collection->cause);

	bool succeeded = pause_collect_young(collection);

	pause_end();
	return succeeded;
}

enum scope pause_full(const struct collection *collection)
{
	cycle_abandon();
	pause_begin(PAUSE_FULL, "Pause Full", collection->cause);
	if (collection->is_last_resort)
		references_set_soft_lifetime(0);
	collector->algorithm->collect_full(collection);
	sizing_after_full(collection, pause_length());
	pause_end();
	return max_size(collection->scope, SCOPE_FULL);
}
