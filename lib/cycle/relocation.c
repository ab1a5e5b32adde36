// SPDX-License-Identifier: MIT
#include "cycle/relocation.h"
#include "barrier/barrier.h"
#include "base/options.h"
#include "concurrent/marker.h"
#include "concurrent/referrers.h"
#include "concurrent/relocate.h"
#include "concurrent/relocation_set.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "os/loader.h"
#include "os/os.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/background.h"
#include "weak/weak.h"

#include <errno.h>
#include <string.h>

#define LARGE_HEAP (64 * MIB)
#define BRIEF_SCAN (16 * MIB)

enum {
	TOLERABLE_GARBAGE_PERCENT = 5,
	LEAST_PAGES = 32,
	MOST_PAGES = 1024,
	/* The program then runs undisturbed for this many times what a step has cost it. */
	REST_FACTOR = 15,
	REGIONS_AT_A_TIME = 4,
	MOST_CYCLES_OFF = 8,
	MOST_ROUNDS = 4,
	MOST_AWAITED_SCANS = 32,
};

static struct {
	struct forecast ns_per_page; /* of the pause, or of its post-pause task if that is worse */
	size_t revoked_pages; /* by the last step, if its post-pause task has yet to be timed */
	uint64_t revoking_ns;
	uint64_t planning_began_ns, planning_ns, rest_until_ns;
	size_t bytes; /* moved in this cycle */
	size_t awaited_bytes; /* that its pauses have read while a thread waited for its end */
	unsigned int cycles_off, last_cycles_off;
	bool is_cut_short;
	const char *reason_logged;
} pace = { .ns_per_page = { .mean = 5000 } };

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

void relocation_select(void)
{
	pace.is_cut_short = false;
	pace.bytes = pace.awaited_bytes = 0;
	if (pace.cycles_off) {
		pace.cycles_off--;
		return;
	}
	if (relocation_set_choose(policy.sizes.capacity / 100 * TOLERABLE_GARBAGE_PERCENT))
		weak_hold_young(relocation_hold);
}

static bool is_asked_for_all(void)
{
	return options.relocation_limit == 100;
}

/*
 * A repair splits its huge page for good, which slows the program and every harvest of a large
 * heap. That is too dear for a relocation that the next cycle will end before it has gained a
 * region.
 */
static bool is_futile(void)
{
	struct range first = region_range(relocation_set_first());
	size_t pages = 0;

	if (cards_tracked_bytes() < LARGE_HEAP || is_asked_for_all())
		return false;
	for (uintptr_t slice = first.start; slice < first.end; slice += SLICE_SIZE)
		pages += min_size(referrers_count(slice), MAX_REFERRERS);
	return 2 * (double)pages * pace.ns_per_page.mean * REST_FACTOR >
	       policy_ns_until_cycle(&policy);
}

bool step_remember(void)
{
	bool restart = cycle_is_first_slice();

	return !relocation_is_running() ||
	       (weak_hold_old(restart, relocation_hold) && referrers_update(restart));
}

static void learn(size_t pages, uint64_t pause_ns, uint64_t post_pause_ns)
{
	/* The pause has a young collection to fit as well. */
	forecast_add(&pace.ns_per_page, (double)max_size(2 * pause_ns, post_pause_ns) /
						(double)max_size(pages, LEAST_PAGES));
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
	if (pace.revoked_pages)
		learn(pace.revoked_pages, pace.revoking_ns, relocate_post_pause_ns());
	pace.revoked_pages = 0;
	if (cycle_is_first_slice())
		pace.planning_began_ns = os_now_ns();
	if (relocation_is_running() && !catch_up(cycle_is_first_slice()))
		return false;
	if (relocation_is_running() && !pace.bytes && is_futile())
		relocation_cut_short();
	if (pace.is_cut_short)
		relocate_abandon();

	size_t pages =
		clamp_double(policy.pause_budget / pace.ns_per_page.mean, LEAST_PAGES, MOST_PAGES);
	bool will_revoke = revokes();
	enum plan_result result = relocate_plan(pages, will_revoke);

	if (result == PLAN_SET_IS_DONE && pace.bytes)
		event_note("gc,reloc", "Relocated %zuK%s", pace.bytes / KIB,
			   pace.is_cut_short ? ", and left the rest to the sweep" : "");
	if (result == PLAN_SET_IS_DONE)
		cycle_continue_at(STEP_SWEEP_REMAINDER);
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
	uint64_t started = os_now_ns();

	if (has_post_pause_task && step.bytes && step.may_revoke) {
		pause_rearm();
		started = os_now_ns();
		PHASE("Revoke Pages", relocate_finish_concurrently());
		pace.revoked_pages = step.pages;
		pace.revoking_ns = os_now_ns() - started;
		return;
	}
	if (has_post_pause_task)
		service_rest(&post_pause);
	if (!step.bytes)
		return;
	PHASE("Relocate", relocate_finish());
	learn(step.pages, os_now_ns() - started, 0);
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

	/* Planning runs on another CPU, but takes lines from the program's cache. */
	cost += pace.planning_ns / 2;

	WRITE_ONCE(pace.rest_until_ns, options.stress ? 0 : now + REST_FACTOR * cost);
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
		pace.bytes < heap.region_size && !is_asked_for_all() ?
			clamp_size(2 * (size_t)pace.last_cycles_off, 1, MOST_CYCLES_OFF) :
			0;
	pace.cycles_off = pace.last_cycles_off;
	leave_rest_to_sweep();
}

void relocation_make_room(void)
{
	size_t needed = policy.sizes.expected_promotion + REGIONS_AT_A_TIME * heap.region_size;
	size_t free = sizing_outlook().free;

	/* The holes may be of the wrong sizes, and eden needs whole regions. */
	if (!relocation_set_is_empty() && free < needed + policy_last_stretch(&policy) / 4 &&
	    (old_listed_holes() < needed || free < needed))
		relocation_set_shorten(REGIONS_AT_A_TIME);
}
