// SPDX-License-Identifier: MIT
/* Tracking pages and harvesting their cards. While the back end fails, every card is reported. */
#include "barrier/barrier.h"
#include "barrier/core.h"
#include "event/event.h"

#include <string.h>

uint64_t barrier_harvests;

void barrier_go_blind(pgc_barrier *barrier)
{
	if (!barrier->blind)
		event_note("gc,barrier", "Barrier %s reports every card until it works again: %s",
			   barrier->backend->name, last_failure());
	barrier->blind = true;
}

int barrier_accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages)
{
	*pages = (struct range){ (uintptr_t)start, (uintptr_t)start + size };
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if ((pages->start | size) % OS_PAGE_SIZE)
		return fail(EINVAL, "%zu bytes at %p are not whole pages", size, start);

	struct range range = barrier_range(barrier);

	if (pages->start < range.start || pages->end > range.end || pages->end < pages->start)
		return fail(EINVAL, "%zu bytes at %p are outside the barrier's range", size, start);
	barrier_notice_fork(barrier);
	return 0;
}

/* A round may be under way on another thread, but it changes no bit of pages that are not its. */
static int accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages)
{
	if (barrier_accept_pages(barrier, start, size, pages))
		return -1;
	if (READ_ONCE(barrier->revoked.count) &&
	    page_set_next(&barrier->revoked, pages->start, pages->end) < pages->end)
		return fail(EINVAL, "%zu bytes at %p include a revoked page", size, start);
	return 0;
}

static void track(pgc_barrier *barrier, struct range pages)
{
	if (barrier->hot_chunks)
		hot_pages_track(barrier, pages);
	page_set_add(&barrier->tracked, pages);
}

int pgc_barrier_track(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	track(barrier, pages);
	return 0;
}

static void untrack_run(pgc_barrier *barrier, struct range run)
{
	audit_forget(barrier, run);
	page_set_remove(&barrier->tracked, run);
	if (CALL_IF_ANY(barrier, untrack, run))
		barrier_go_blind(barrier);
}

int pgc_barrier_untrack(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	for_each_tracked_run(run, barrier, pages) {
		untrack_run(barrier, run);
		if (barrier->hot_chunks)
			hot_pages_untrack(barrier, run);
	}
	return 0;
}

void barrier_unwatch(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		fatal("%s", last_failure());
	for_each_tracked_run(run, barrier, pages) {
		untrack_run(barrier, run);
		track(barrier, run);
	}
}

int pgc_barrier_release(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	if (!size)
		return 0;
	if (!barrier->backend->release) {
		os_discard(start, size);
	} else if (barrier->backend->release(barrier, pages)) {
		barrier_go_blind(barrier);
		memset(start, 0, size);
	}
	audit_forget(barrier, pages);
	return 0;
}

static int ask_backend(pgc_barrier *barrier, struct range part, uint64_t *cards, unsigned int flags)
{
	if (barrier_connect_to_program(barrier->backend))
		return -1;
	if (barrier->hot_chunks)
		return hot_pages_harvest(barrier, part, cards, flags);
	if (CALL_IF_ANY(barrier, harvest_begin))
		return -1;
	for_each_tracked_run(run, barrier, barrier->range)
		if (barrier->backend->harvest(barrier, run, cards, true))
			return -1;
	return CALL_IF_ANY(barrier, harvest_end, flags);
}

static struct range ask_or_recover(pgc_barrier *barrier, struct range part, uint64_t *cards,
				   unsigned int flags)
{
	if (!barrier->blind) {
		if (!ask_backend(barrier, part, cards, flags))
			return part;
		barrier_go_blind(barrier);
	}
	/* Watch again first: the caller's visit to every card covers all writes up to then. */
	if (!CALL_IF_ANY(barrier, recover))
		barrier->blind = ask_backend(barrier, barrier->range, cards, PGC_HARVEST_REARM);
	for_each_tracked_run(run, barrier, barrier->range)
		barrier_mark(barrier, cards, run);
	barrier->counters.blind_harvests++;
	return barrier->range;
}

static struct range harvest(pgc_barrier *barrier, struct range part, uint64_t *cards,
			    unsigned int flags)
{
	barrier_notice_fork(barrier);
	audit_compare(barrier, part);

	KEEP_ERRNO;
	uint64_t started = os_now_ns();

	part = ask_or_recover(barrier, part, cards, flags);
	__atomic_add_fetch(&barrier_harvests, 1, __ATOMIC_SEQ_CST);
	for_each_tracked_run(run, barrier, part) {
		size_t first = barrier_card(barrier, run.start),
		       end = barrier_card(barrier, run.end);

		barrier->counters.cards_harvested += bitmap_count(cards, first, end);
		barrier->cards_asked_for += end - first;
	}
	barrier->counters.harvests += part.end == barrier->range.end;
	barrier->counters.harvest_ns += os_now_ns() - started;
	audit_check(barrier, part, cards);
	audit_remember(barrier, part);
	return part;
}

struct range barrier_harvest_part(pgc_barrier *barrier, struct range part, uint64_t *cards,
				  bool rearm)
{
	ASSERT(!barrier->revoked.count);
	/* Only a back end with a fault cost harvests a part, or leaves pages open. */
	if (!barrier->hot_chunks)
		return harvest(barrier, barrier->range, cards, 0);
	return harvest(barrier, range_overlap(part, barrier->range), cards,
		       rearm ? PGC_HARVEST_REARM : PGC_HARVEST_PAUSE);
}

int pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags)
{
	if (!barrier || !cards)
		return fail(EINVAL, "a harvest needs a barrier and a bitmap, not NULL");
	if (flags && flags != PGC_HARVEST_REARM && flags != PGC_HARVEST_PAUSE)
		return fail(EINVAL, "a harvest takes one PGC_HARVEST_ flag or none, not %#x",
			    flags);
	if (reads_refuse_in_round(barrier, "a harvest"))
		return -1;
	harvest(barrier, barrier->range, cards, flags);
	barrier->paused = flags == PGC_HARVEST_PAUSE;
	barrier->costs.paused_at = os_now_ns();
	return 0;
}

int pgc_barrier_resume(pgc_barrier *barrier, const uint64_t *cards)
{
	if (!barrier || !cards)
		return fail(EINVAL, "resuming needs a barrier and a bitmap, not NULL");
	if (!barrier->paused)
		return 0;
	if (reads_refuse_in_round(barrier, "resuming"))
		return -1;
	barrier->paused = false;
	barrier_notice_fork(barrier);
	costs_note_pause(barrier);

	KEEP_ERRNO;
	uint64_t started = os_now_ns();

	if (!barrier->blind &&
	    (barrier->hot_chunks ? hot_pages_resume(barrier, cards) : CALL_IF_ANY(barrier, resume)))
		barrier_go_blind(barrier);
	barrier->counters.harvest_ns += os_now_ns() - started;
	audit_remember(barrier, barrier->range);
	return 0;
}

void barrier_watch_now(pgc_barrier *barrier, void *start, size_t size)
{
	struct range run;

	if (!accept_pages(barrier, start, size, &run) && barrier->hot_chunks && !barrier->blind &&
	    hot_pages_watch(barrier, run))
		barrier_go_blind(barrier);
}
