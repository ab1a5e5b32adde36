// SPDX-License-Identifier: MIT
#include "cycle/cycle.h"
#include "base/options.h"
#include "concurrent/candidates.h"
#include "cycle/pauses.h"
#include "cycle/scavenger.h"
#include "cycle/sizing.h"
#include "thread/background.h"
#include "thread/service.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"

#include <string.h>

/* How far a cycle, or a young collection, has come. */
static struct progress {
	enum step step;
	enum step next; /* where the plan goes on after `step` */
	enum step end; /* the first that is not its own */
	uint32_t reached_at; /* the value of heap.collections when it came to `step` */
	uint64_t ends; /* ever */
	uint64_t began_ns; /* the work of `step`, or 0 */
} cycle = { .end = STEP_YOUNG_MARK }, young_collection = { .end = STEP_COUNT };

static enum step held_at;
static bool is_first_slice;

static __thread bool awaits_cycle;

/* STEP_NONE has neither work nor a pause. */
static const struct planned_step *planned(enum step step)
{
	static const struct planned_step none;

	return step ? &collector->plan->steps[step] : &none;
}

static struct progress *current(void)
{
	return READ_ONCE(young_collection.step) ? &young_collection : &cycle;
}

static enum step current_step(void)
{
	return READ_ONCE(current()->step);
}

/* Goes to this step, or to the plan's first one after it. */
static void go_to(struct progress *progress, enum step step)
{
	while (step < progress->end && !planned(step)->name)
		step++;
	progress->next = step + 1;
	WRITE_ONCE(progress->reached_at, heap.collections);
	progress->began_ns = 0;
	WRITE_ONCE(progress->step, step < progress->end ? step : STEP_NONE);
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
	go_to(&cycle, STEP_NONE);
}

void cycle_begin_young(void)
{
	ASSERT(!young_collection.step);
	event_young_begin();
	go_to(&young_collection, STEP_YOUNG_MARK);
}

static void end_step(void)
{
	struct progress *progress = current();
	bool is_young = progress == &young_collection;

	if (progress->began_ns && is_young)
		event_young_phase(planned(progress->step)->name, os_now_ns() - progress->began_ns);
	else if (progress->began_ns)
		event_concurrent_end();
	go_to(progress, progress->next);
	if (progress->step)
		return;
	WRITE_ONCE(progress->ends, progress->ends + 1);
	(is_young ? event_young_end : event_cycle_end)();
}

enum step cycle_young_step(void)
{
	return READ_ONCE(young_collection.step);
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
	enum step step = current_step();

	return planned(step == READ_ONCE(held_at) ? STEP_NONE : step);
}

bool cycle_is_held(void)
{
	return current_step() && !ready_step()->name;
}

/* A pause waits for one young collection at most: pins can keep eden from ever looking empty. */
static bool is_timely(const struct planned_step *step)
{
	return !step->is_timely ||
	       (step->pause && READ_ONCE(heap.collections) != READ_ONCE(current()->reached_at)) ||
	       step->is_timely();
}

bool cycle_is_first_slice(void)
{
	return is_first_slice;
}

void cycle_continue_at(enum step step)
{
	current()->next = step;
}

static unsigned int concurrent_workers(void)
{
	size_t count =
		options.concurrent_workers ? options.concurrent_workers : (workers_count() + 2) / 4;

	return clamp_size(count, 1, workers_count());
}

static void run_slice(unsigned int workers)
{
	struct progress *progress = current();

	is_first_slice = !progress->began_ns;
	if (is_first_slice) {
		progress->began_ns = os_now_ns();
		if (progress == &cycle)
			event_concurrent_begin(planned(cycle.step)->name);
	}
	workers_wake(workers, false);

	bool is_done = planned(progress->step)->work();

	workers_dismiss();
	if (is_done)
		end_step();
}

void cycle_hurry_step(void)
{
	uint64_t began = os_now_ns();

	for (enum step step = current_step(); current_step() == step;)
		run_slice(concurrent_workers());
	event_assisted(os_now_ns() - began);
}

void cycle_help(uint64_t ns)
{
	uint64_t began = os_now_ns();

	background_allow(ns);
	run_slice(workers_count());
	background_allow(OS_FOREVER);
	event_assisted(os_now_ns() - began);
}

void cycle_skip_to(enum step step)
{
	cycle_continue_at(step);
	end_step();
}

void cycle_abandon(void)
{
	if (young_collection.step) {
		cycle_skip_to(STEP_COUNT);
		collector->algorithm->abandon_young();
	}
	if (!cycle.step && !candidates_best())
		return;
	if (cycle.step) {
		event_note("gc,marking", "Concurrent Mark Abort");
		cycle_skip_to(STEP_COUNT);
	}
	collector->algorithm->abandon_cycle();
}

/* A young collection goes on: all of its state is in memory, and the barrier reports every card. */
void cycle_fork_child(void)
{
	if (cycle.step)
		collector->algorithm->abandon_cycle();
	go_to(&cycle, STEP_COUNT);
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
		more = step->work && (!service || current()->began_ns || is_timely(step));
		if (more)
			run_slice(concurrent_workers());
		/* Inside the slice, so that whoever ends the next pause sees it. */
		if (!more && service)
			service_rest(service);
		background_leave();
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
static struct service cycle_thread = { "pagegc-cycle", run_slices, .idle_ns = 2 * NS_PER_SECOND,
				       .run_without_thread = run_slices_here };

void cycle_run_pause(void)
{
	pause_begin(PAUSE_OF_CONCURRENT_CYCLE, planned(current_step())->name, NULL);
	planned(current_step())->pause();
	pause_end();
	end_step();
}

static void pause_job(void *expected)
{
	background_exclude();
	/* Another thread may have been here first. */
	if (ready_step() == expected && binding->allows_collection(false)) {
		if (ready_step()->is_brief && ready_step()->is_brief())
			pause_next_alone();
		cycle_run_pause();
	}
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
	const struct progress *awaited = cycle_step() ? &cycle : &young_collection;
	uint64_t ends = READ_ONCE(awaited->ends);

	awaits_cycle = true;
	for (const struct planned_step *step;
	     (step = ready_step())->name && READ_ONCE(awaited->step) &&
	     READ_ONCE(awaited->ends) == ends && binding->allows_collection(false);)
		if (step->pause)
			run_pause(step);
		else
			run_slices_here();
	awaits_cycle = false;
}

void cycle_catch_up(void)
{
	if (!current_step())
		return;
	event_stall_begin();
	cycle_complete();
	event_stall_end();
}

bool cycle_is_awaited_here(void)
{
	return awaits_cycle;
}

void cycle_hold_at(enum step step)
{
	background_enter();
	WRITE_ONCE(held_at, step);
	background_leave();
}
