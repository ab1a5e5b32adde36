// SPDX-License-Identifier: MIT
#include "cycle/cycle.h"
#include "base/options.h"
#include "concurrent/candidates.h"
#include "cycle/pauses.h"
#include "cycle/scavenger.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "thread/background.h"
#include "thread/service.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"

#include <string.h>

static struct {
	enum step step, held_at;
	enum step next; /* where the plan goes on after `step` */
	uint64_t number;
	uint32_t reached_at; /* the value of heap.collections when it came to `step` */
	bool step_has_begun, needs_harvest;
} cycle;

static __thread bool awaits_cycle;

/* STEP_NONE has neither work nor a pause. */
static const struct planned_step *planned(enum step step)
{
	static const struct planned_step none;

	return step ? &collector->plan->steps[step] : &none;
}

/* Goes to this step, or to the plan's first one after it. */
static void go_to(enum step step)
{
	while (step < STEP_COUNT && !planned(step)->name)
		step++;
	cycle.next = step + 1;
	WRITE_ONCE(cycle.reached_at, heap.collections);
	cycle.step_has_begun = cycle.needs_harvest = false;
	WRITE_ONCE(cycle.step, step < STEP_COUNT ? step : STEP_NONE);
}

bool cycle_is_due(const struct collection *collection)
{
	return !cycle.step && (collection->scope == SCOPE_CYCLE ||
			       policy_wants_cycle(&policy, sizing_measure(), collection->wanted));
}

void cycle_begin(void)
{
	ASSERT(!cycle.step);
	event_cycle_begin(collector->plan->name);
	policy_cycle_begins(&policy, sizing_measure());
	WRITE_ONCE(cycle.number, cycle.number + 1);
	go_to(STEP_NONE);
}

void cycle_end_step(void)
{
	if (cycle.step_has_begun)
		event_concurrent_end();
	go_to(cycle.next);
	if (!cycle.step)
		event_cycle_end();
}

enum step cycle_step(void)
{
	return READ_ONCE(cycle.step);
}

bool cycle_is_working(void)
{
	return planned(cycle_step())->work;
}

/* The step that may run now. Without a lock, the answer is a hint. */
static const struct planned_step *ready_step(void)
{
	enum step step = cycle_step();

	return planned(step == READ_ONCE(cycle.held_at) ? STEP_NONE : step);
}

bool cycle_is_held(void)
{
	return cycle_step() && !ready_step()->name;
}

/* A pause waits for one young collection at most: pins can keep eden from ever looking empty. */
static bool is_timely(const struct planned_step *step)
{
	return !step->is_timely ||
	       (step->pause && READ_ONCE(heap.collections) != READ_ONCE(cycle.reached_at)) ||
	       step->is_timely();
}

bool cycle_is_first_slice(void)
{
	return !cycle.step_has_begun;
}

void cycle_request_harvest(void)
{
	cycle.needs_harvest = true;
}

void cycle_continue_at(enum step step)
{
	cycle.next = step;
}

static unsigned int concurrent_workers(void)
{
	size_t count =
		options.concurrent_workers ? options.concurrent_workers : (workers_count() + 2) / 4;

	return clamp_size(count, 1, workers_count());
}

static void run_slice(void)
{
	if (!cycle.step_has_begun)
		event_concurrent_begin(planned(cycle.step)->name);
	workers_wake(concurrent_workers(), false);

	bool is_done = planned(cycle.step)->work();

	workers_dismiss();
	cycle.step_has_begun = true;
	if (is_done)
		cycle_end_step();
}

void cycle_hurry_step(void)
{
	for (enum step step = cycle.step; cycle.step == step;)
		run_slice();
}

void cycle_abandon(void)
{
	if (!cycle.step && !candidates_best())
		return;
	if (cycle.step) {
		event_note("gc,marking", "Concurrent Mark Abort");
		cycle.next = STEP_COUNT;
		cycle_end_step();
	}
	collector->algorithm->abandon_cycle();
}

void cycle_fork_child(void)
{
	if (cycle.step)
		collector->algorithm->abandon_cycle();
	go_to(STEP_COUNT);
}

/* The heap lock keeps allocating threads away from the barrier, and from half-made regions. */
static void harvest(void)
{
	HOLD_HEAP_LOCK;
	background_exclude();
	if (cycle.needs_harvest)
		cards_harvest_early();
	cycle.needs_harvest = false;
	background_admit();
}

/* Until the cycle comes to a pause, a hold or its end. On a program's thread, `service` is NULL. */
static void run_slices(struct service *service)
{
	for (bool more = true; more;) {
		const struct planned_step *step = ready_step();

		if (step->prepare)
			step->prepare();
		(service ? background_enter_elsewhere : background_enter)();
		step = ready_step();
		more = step->work && (!service || cycle.step_has_begun || is_timely(step));
		if (more && !cycle.needs_harvest)
			run_slice();

		bool needs_harvest = more && cycle.needs_harvest;

		/* Inside the slice, so that whoever ends the next pause sees it. */
		if (!more && service)
			service_rest(service);
		background_leave();
		if (needs_harvest)
			harvest();
	}
}

/* Slices leave addresses on the stack, which would pin from the gaps in the next pause's frames. */
static no_inline void wipe_stack(void)
{
	char frames[4 * KIB];

	explicit_bzero(frames, sizeof(frames));
}

static void run_slices_here(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	run_slices(NULL);
	wipe_stack();
	pthread_setcancelstate(cancel_state, NULL);
}

/* An idle thread ends, or it would keep the process alive after its last pthread_exit. */
static struct service cycle_thread = { "pagegc-cycle", run_slices, .idle_ns = 100 * NS_PER_MS,
				       .run_without_thread = run_slices_here };

void cycle_run_pause(void)
{
	pause_begin(PAUSE_OF_CONCURRENT_CYCLE, planned(cycle.step)->name, NULL);
	planned(cycle.step)->pause();
	pause_end();
	cycle_end_step();
}

static void pause_job(void *expected)
{
	background_exclude();
	/* Another thread may have been here first. */
	if (ready_step() == expected && binding->allows_collection(false))
		cycle_run_pause();
	background_admit();
}

static void run_pause(const struct planned_step *step)
{
	workers_start();
	world_exclusive(pause_job, (void *)step);
	/* The pause may have freed memory, and the program may never allocate again. */
	scavenger_start();
}

void cycle_poll(void)
{
	const struct planned_step *step = ready_step();

	if (step->pause && is_timely(step) && binding->allows_collection(false)) {
		run_pause(step);
		step = ready_step();
	}
	if (step->work && !service_is_busy(&cycle_thread) && is_timely(step)) {
		background_note_waker();
		service_wake(&cycle_thread);
	}
	scavenger_start();
}

void cycle_complete(void)
{
	uint64_t number = READ_ONCE(cycle.number);

	awaits_cycle = true;
	for (const struct planned_step *step; (step = ready_step())->name &&
					      READ_ONCE(cycle.number) == number &&
					      binding->allows_collection(false);)
		if (step->pause)
			run_pause(step);
		else
			run_slices_here();
	awaits_cycle = false;
}

bool cycle_is_awaited_here(void)
{
	return awaits_cycle;
}

void cycle_hold_at(enum step step)
{
	background_enter();
	WRITE_ONCE(cycle.held_at, step);
	background_leave();
}
