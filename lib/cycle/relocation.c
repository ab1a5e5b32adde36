// SPDX-License-Identifier: MIT
#include "cycle/relocation.h"
#include "barrier/barrier.h"
#include "base/options.h"
#include "concurrent/marker.h"
#include "concurrent/recent.h"
#include "concurrent/referrers.h"
#include "concurrent/relocate.h"
#include "concurrent/relocation_set.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "os/loader.h"
#include "os/os.h"
#include "policy/compaction.h"
#include "thread/background.h"
#include "weak/weak.h"

#include <errno.h>
#include <string.h>

#define BRIEF_SCAN (16 * MIB)

enum { MOST_CYCLES_OFF = 8, MOST_ROUNDS = 4, MOST_AWAITED_SCANS = 32 };

static struct {
	/* The last step, until the model is told: its post-pause task has yet to be timed. */
	struct relocation_step last;
	uint64_t last_ns;
	uint64_t planning_began_ns, planning_ns, rest_until_ns;
	size_t bytes; /* moved in this cycle */
	size_t awaited_bytes; /* that its pauses have read while a thread waited for its end */
	unsigned int cycles_off, last_cycles_off;
	bool is_cut_short;
	const char *reason_logged;
} pace;

/* Why objects must move in pauses; NULL if they need not. What a barrier can do may change. */
static const char *reason_for_pauses(void)
{
	unsigned int capabilities = pgc_barrier_capabilities(heap.barrier);

	if (!strcmp(options.relocation, "pauses"))
		return "relocation=pauses";
	if (!(capabilities & PGC_BARRIER_READS))
		return "the barrier cannot revoke pages";
	if (!(capabilities & PGC_BARRIER_READS_IN_SYSTEM_CALLS) &&
	    !strcmp(options.relocation, "auto"))
		return "a system call on a revoked page would get EFAULT";
	return NULL;
}

static bool revokes(void)
{
	const char *reason = reason_for_pauses();

	if (reason && reason != pace.reason_logged)
		event_note("gc,init", "Relocating in short pauses: %s", reason);
	pace.reason_logged = reason;
	return !reason;
}

int relocation_open(void)
{
	if (strcmp(options.relocation, "pauses") != 0 && barrier_offer_reads(heap.barrier) != 0) {
		if (!strcmp(options.relocation, "concurrent"))
			return fail(ENOTSUP,
				    "option relocation=concurrent needs a read barrier: %s",
				    last_failure());
		event_note("gc,init", "No read barrier: %s", last_failure());
	}
	if (revokes())
		event_note("gc,init", "Relocating concurrently");
	return marker_init() ?: relocate_open();
}

static size_t garbage_to_leave(void)
{
	size_t empty = 0;

	/* Whoever waits for the cycle wants room, or wants memory back. */
	if (cycle_is_awaited_here() || options.stress)
		return policy_tolerable_garbage(&policy);
	for_each_region(region, KIND(REGION_OLD))
		empty += region->live ? 0 : heap.region_size;
	return policy_garbage_to_leave(&policy, sizing_measure(), empty);
}

void relocation_select(void)
{
	pace.is_cut_short = false;
	pace.bytes = pace.awaited_bytes = 0;
	if (pace.cycles_off) {
		pace.cycles_off--;
		return;
	}
	if (relocation_set_choose(garbage_to_leave()))
		weak_hold_young(relocation_hold);
}

bool step_remember(void)
{
	bool restart = cycle_is_first_slice();

	return !relocation_is_running() ||
	       (weak_hold_old(restart, relocation_hold) && referrers_update(restart));
}

bool relocation_is_timely(void)
{
	return relocation_set_is_empty() || READ_ONCE(pace.is_cut_short) ||
	       os_now_ns() >= READ_ONCE(pace.rest_until_ns);
}

/* The pause scans the cards that have changed since the last round, which should be few. */
static bool catch_up(bool restart)
{
	static uint32_t rounds, taken_at;

	for (rounds = restart ? 0 : rounds;; restart = true) {
		if (restart) {
			rounds++;
			taken_at = heap.collections;
		}
		if (!referrers_update(restart))
			return false;
		if (taken_at == heap.collections || rounds >= MOST_ROUNDS)
			return true;
	}
}

void relocation_prepare(void)
{
	/* Starting a thread waits for any dlopen in progress, and that for the loader's lock. */
	if (!relocation_set_is_empty() && !reason_for_pauses() && !loader_is_held())
		barrier_get_ready(heap.barrier);
}

bool step_relocate(void)
{
	if (pace.last.bytes)
		policy_after_relocation(&policy, pace.last.pages, pace.last_ns,
					pace.last.may_revoke ? relocate_post_pause_ns() : 0);
	pace.last.bytes = 0;
	if (cycle_is_first_slice())
		pace.planning_began_ns = os_now_ns();
	if (relocation_is_running() && !catch_up(cycle_is_first_slice()))
		return false;
	if (pace.is_cut_short)
		relocate_abandon();

	bool will_revoke = revokes();
	enum plan_result result = relocate_plan(policy_relocation_pages(&policy), will_revoke);

	if (result == PLAN_SET_IS_DONE && pace.bytes)
		event_note("gc,reloc", "Relocated %zuK%s", pace.bytes / KIB,
			   pace.is_cut_short ? ", and left the rest to the sweep" : "");
	if (result == PLAN_SET_IS_DONE) {
		/* A partial cycle comes here without relocation_select. */
		pace.bytes = 0;
		cycle_continue_at(STEP_SWEEP_REMAINDER);
	}
	if (result == PLAN_MADE && will_revoke)
		WRITE_ONCE(post_pause.is_expected, true);
	pace.planning_ns = os_now_ns() - pace.planning_began_ns;
	return result != PLAN_YIELDED;
}

/* It waits for eden to be cheap to collect. */
bool relocate_start_is_timely(void)
{
	return sizing_next_pause().eden < policy.pause_budget / 2;
}

static void finish_step(struct relocation_step step, bool has_post_pause_task)
{
	step.may_revoke &= has_post_pause_task && step.bytes;
	if (step.may_revoke)
		pause_rearm();
	else if (has_post_pause_task)
		service_rest(&post_pause);

	uint64_t started = os_now_ns();

	if (step.may_revoke)
		PHASE("Revoke Pages", relocate_finish_concurrently());
	else if (step.bytes)
		PHASE("Relocate", relocate_finish());
	pace.last = step;
	pace.last_ns = os_now_ns() - started;
}

static void leave_rest_to_sweep(void)
{
	WRITE_ONCE(pace.is_cut_short, true);
	relocation_set_shorten(SIZE_MAX);
}

static size_t harvested_bytes(void)
{
	return pgc_barrier_read_counters(heap.barrier).cards_harvested * card_size();
}

/*
 * Steps are small, so where each pause reads the whole old generation, all of them take quadratic
 * time. That passes while they rest, but not while a thread waits for the last one.
 */
static void limit_awaited_steps(size_t harvested)
{
	size_t whole = cards_tracked_bytes();

	pace.awaited_bytes += options.verify || options.audit ? whole : harvested;
	if (relocation_is_running() &&
	    pace.awaited_bytes > MOST_AWAITED_SCANS * max_size(whole, BRIEF_SCAN))
		leave_rest_to_sweep();
}

/* The young collection leaves few young objects to update, and no dead one. */
void step_relocate_start(void)
{
	size_t harvested_before = harvested_bytes();
	struct relocation_step step;

	pause_collect_young(NULL);
	recent_forget();

	uint64_t started = os_now_ns();
	bool has_post_pause_task = revokes() && service_reserve(&post_pause);

	/* The check cannot look at revoked pages. The next pause's sees the result. */
	if (has_post_pause_task)
		pause_verify();
	PHASE("Forward Pointers", step = relocate_start(pause_scan_all_roots));
	finish_step(step, has_post_pause_task);
	pace.bytes += step.bytes;
	if (cycle_is_awaited_here())
		limit_awaited_steps(harvested_bytes() - harvested_before);

	uint64_t now = os_now_ns(),
		 cost = now - started + (has_post_pause_task ? relocate_post_pause_ns() : 0);

	WRITE_ONCE(pace.rest_until_ns,
		   options.stress ? 0 : now + policy_relocation_rest_ns(cost, pace.planning_ns));
	cycle_continue_at(STEP_RELOCATE);
}

bool relocation_is_running(void)
{
	return !relocation_set_is_empty() && !pace.is_cut_short;
}

void relocation_cut_short(void)
{
	/* Cycles follow each other too fast for the remembered sets to pay off. */
	pace.last_cycles_off =
		pace.bytes < heap.region_size && options.relocation_limit < 100 ?
			clamp_size(2 * (size_t)pace.last_cycles_off, 1, MOST_CYCLES_OFF) :
			0;
	pace.cycles_off = pace.last_cycles_off;
	leave_rest_to_sweep();
}

void relocation_make_room(void)
{
	size_t count = relocation_set_is_empty() ?
			       0 :
			       policy_regions_to_give_up(&policy, sizing_measure());

	if (count)
		relocation_set_shorten(count);
}
