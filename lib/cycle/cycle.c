// SPDX-License-Identifier: MIT
#include "cycle/cycle.h"
#include "cycle/scavenger.h"
#include "base/options.h"
#include "cycle/pauses.h"
#include "cycle/scavenger.h"
#include "heap/cards.h"
#include "policy/pacing.h"
#include "space/space.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "thread/world.h"
#include "trace/binding.h"
#include "concurrent/candidates.h"

#include <string.h>

/* An idle thread ends, or it would keep the process alive after its last pthread_exit. */
#define IDLE_LIFETIME_NS (100 * NS_PER_MS)

enum { THREAD_ABSENT, THREAD_IDLE, THREAD_BUSY };

static struct {
	const struct step *steps, *step;
	const struct step *next; /* if it is not the one after `step` */
	uint64_t number;
	bool step_has_begun, needs_harvest;
	uint32_t thread; /* a futex */
	const char *held_at;
} cycle;

static __thread bool awaits_cycle;

void cycle_begin(const char *name, const struct step *steps)
{
	ASSERT(!cycle.step);
	event_cycle_begin(name);
	pacing_cycle_begins();
	WRITE_ONCE(cycle.number, cycle.number + 1);
	cycle.steps = steps;
	WRITE_ONCE(cycle.step, steps);
}

const struct step *cycle_step(void)
{
	return READ_ONCE(cycle.step);
}

/* The step that may run now, or NULL. Without a lock, the answer is a hint. */
static const struct step *ready_step(void)
{
	const struct step *step = READ_ONCE(cycle.step);
	const char *held_at = READ_ONCE(cycle.held_at);

	return step && !(held_at && !strcmp(held_at, step->name)) ? step : NULL;
}

bool cycle_is_held(void)
{
	return cycle_step() && !ready_step();
}

static bool is_timely(const struct step *step)
{
	return !step->is_timely || step->is_timely();
}

void cycle_continue_at(const char *name)
{
	for (cycle.next = cycle.steps; strcmp(cycle.next->name, name) != 0;)
		cycle.next++;
}

static void end_step(const struct step *next)
{
	if (next && cycle.next)
		next = cycle.next;
	cycle.next = NULL;
	if (cycle.step_has_begun)
		event_concurrent_end();
	cycle.step_has_begun = cycle.needs_harvest = false;
	WRITE_ONCE(cycle.step, next && next->name ? next : NULL);
	if (!cycle.step)
		event_cycle_end();
}

static unsigned int concurrent_workers(void)
{
	size_t count =
		options.concurrent_workers ? options.concurrent_workers : (workers_count() + 2) / 4;

	return clamp_size(count, 1, workers_count());
}

static void run_slice(void)
{
	bool is_first = !cycle.step_has_begun;

	if (is_first)
		event_concurrent_begin(cycle.step->name);
	cycle.step_has_begun = true;
	workers_wake(concurrent_workers(), false);

	enum progress progress = cycle.step->work(is_first);

	workers_dismiss();
	cycle.needs_harvest = progress == STEP_NEEDS_HARVEST;
	if (progress == STEP_DONE)
		end_step(cycle.step + 1);
}

void cycle_end_step(void)
{
	end_step(cycle.step + 1);
}

void cycle_hurry_step(void)
{
	for (const struct step *step = cycle.step; cycle.step == step;)
		run_slice();
}

void cycle_abandon(void)
{
	if (!cycle.step && !candidates_best())
		return;
	if (cycle.step) {
		event_note("gc,marking", "Concurrent Mark Abort");
		end_step(NULL);
	}
	collector->abandon_cycle();
}

void cycle_fork_child(void)
{
	scavenger_fork_child();
	if (cycle.step)
		collector->abandon_cycle();
	cycle.step = cycle.next = NULL;
	cycle.step_has_begun = cycle.needs_harvest = false;
	cycle.thread = THREAD_ABSENT;
}

/* The heap lock keeps allocating threads away from the barrier, and from half-made regions. */
static void harvest(void)
{
	heap_lock();
	background_exclude();
	if (cycle.needs_harvest)
		cards_harvest_early();
	cycle.needs_harvest = false;
	background_admit();
	heap_unlock();
}

/* Until the cycle comes to a pause, a hold or its end. `is_own_thread` is the library's. */
static void run_slices(bool is_own_thread)
{
	for (bool more = true; more;) {
		const struct step *step = ready_step();

		if (step && step->prepare)
			step->prepare();
		(is_own_thread ? background_enter_elsewhere : background_enter)();
		step = ready_step();
		more = step && step->work &&
		       (!is_own_thread || cycle.step_has_begun || is_timely(step));
		if (more && !cycle.needs_harvest)
			run_slice();

		bool needs_harvest = more && cycle.needs_harvest;

		/* Inside the slice, so that whoever ends the next pause sees it. */
		if (!more && is_own_thread)
			WRITE_ONCE(cycle.thread, THREAD_IDLE);
		background_leave();
		if (needs_harvest)
			harvest();
	}
}

static bool change_thread_state(uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(&cycle.thread, &from, to, false, __ATOMIC_RELAXED,
					   __ATOMIC_RELAXED);
}

static void *run_beside_program(void *unused)
{
	pthread_detach(pthread_self());
	pthread_setname_np(pthread_self(), "pagegc-cycle");
	do {
		run_slices(true);
		os_futex_wait(&cycle.thread, THREAD_IDLE, IDLE_LIFETIME_NS);
	} while (!change_thread_state(THREAD_IDLE, THREAD_ABSENT));
	return unused;
}

static void run_slices_here(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	run_slices(false);
	pthread_setcancelstate(cancel_state, NULL);
}

void cycle_run_pause(void)
{
	pause_begin(PAUSE_OF_CONCURRENT_CYCLE, cycle.step->name, NULL);
	cycle.step->pause();
	pause_end();
	end_step(cycle.step + 1);
}

static void pause_job(void *expected)
{
	background_exclude();
	/* Another thread may have been here first. */
	if (ready_step() == expected && binding->allows_collection(false))
		cycle_run_pause();
	background_admit();
}

static void run_pause(const struct step *step)
{
	workers_start();
	world_exclusive(pause_job, (void *)step);
	/* The pause may have freed memory, and the program may never allocate again. */
	if (collector->scavenges)
		scavenger_start();
}

void cycle_poll(void)
{
	const struct step *step = ready_step();
	pthread_t thread;

	if (step && step->pause && is_timely(step) && binding->allows_collection(false)) {
		run_pause(step);
		step = ready_step();
	}
	if (!step || !step->work || READ_ONCE(cycle.thread) == THREAD_BUSY || !is_timely(step))
		return;

	uint32_t before = __atomic_exchange_n(&cycle.thread, THREAD_BUSY, __ATOMIC_RELAXED);

	background_note_waker();
	if (before == THREAD_IDLE)
		os_futex_wake_all(&cycle.thread);
	if (before != THREAD_ABSENT || world_spawn_internal(&thread, run_beside_program, NULL) == 0)
		return;
	/* Without a thread the program waits longer, but the cycle still ends. */
	run_slices_here();
	WRITE_ONCE(cycle.thread, THREAD_ABSENT);
}

void cycle_complete(void)
{
	uint64_t number = READ_ONCE(cycle.number);

	awaits_cycle = true;
	for (const struct step *step; (step = ready_step()) && READ_ONCE(cycle.number) == number &&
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

void cycle_hold_at(const char *name)
{
	background_enter();
	WRITE_ONCE(cycle.held_at, name);
	background_leave();
}
