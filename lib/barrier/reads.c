// SPDX-License-Identifier: MIT
/* What all read barriers share: argument checks, the set of revoked pages, and counters. */
#include "barrier/barrier.h"
#include "barrier/core.h"
#include "event/event.h"

#include <signal.h>
#include <unistd.h>

static int require_traps(pgc_barrier *barrier)
{
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if (!barrier->traps_reads)
		return fail(EINVAL, "pgc_barrier_trap_reads has not succeeded on this barrier");
	barrier_notice_fork(barrier);
	return 0;
}

int reads_open(pgc_barrier *barrier)
{
	size_t owned_count = barrier->owned_count;

	barrier->traps_reads = true;
	if (!page_set_open(&barrier->revoked, barrier) && !barrier->backend->reads->open(barrier))
		return 0;
	barrier->traps_reads = false;
	barrier_lose(barrier, BARRIER_READ_CAPABILITIES);
	barrier->aside.copies = NULL;
	barrier->aside.absent = NULL;
	barrier_free_since(barrier, owned_count);
	return -1;
}

int barrier_offer_reads(pgc_barrier *barrier)
{
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if (!barrier->backend->reads)
		return fail(ENOTSUP, "barrier %s cannot trap reads", barrier->backend->name);
	barrier_notice_fork(barrier);
	if (barrier->traps_reads ||
	    (!barrier_experiment(barrier->backend, reads_try_round) && !reads_open(barrier)))
		return 0;
	return fail(errno, "barrier %s cannot trap reads: %s", barrier->backend->name,
		    last_failure());
}

int pgc_barrier_trap_reads(pgc_barrier *barrier)
{
	return barrier_offer_reads(barrier) ? -1 : CALL_IF_ANY(barrier, reads->start_thread);
}

void barrier_get_ready(pgc_barrier *barrier)
{
	KEEP_ERRNO;

	if (!CALL_IF_ANY(barrier, reads->start_thread))
		aside_warm(&barrier->aside);
}

void barrier_expect_revocation(pgc_barrier *barrier, uintptr_t start, size_t size)
{
	KEEP_ERRNO;

	if (size && barrier->backend->reads->expect_revocation)
		barrier->backend->reads->expect_revocation(barrier,
							   (struct range){ start, start + size });
}

int pgc_barrier_expect_revocation(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (require_traps(barrier) || barrier_accept_pages(barrier, start, size, &pages))
		return -1;
	barrier_get_ready(barrier);
	barrier_expect_revocation(barrier, pages.start, size);
	return 0;
}

static int accept_list(const pgc_barrier *barrier, void *const *pages, size_t count)
{
	if (count > PGC_MAX_REVOKED)
		return fail(EINVAL, "a round takes %d pages at most, not %zu", PGC_MAX_REVOKED,
			    count);
	if (count && !pages)
		return fail(EINVAL, "the list of pages to revoke is NULL");
	for (size_t i = 0; i < count; i++) {
		uintptr_t page = (uintptr_t)pages[i];

		if (page % OS_PAGE_SIZE || !range_contains(barrier_range(barrier), page))
			return fail(EINVAL, "%p is not a page of the barrier's range", pages[i]);
		if (i && page <= (uintptr_t)pages[i - 1])
			return fail(EINVAL, "pages to revoke must ascend, and %p follows %p",
				    pages[i], pages[i - 1]);
	}
	return 0;
}

ptrdiff_t pgc_barrier_revoke(pgc_barrier *barrier, void *const *pages, size_t count)
{
	const uintptr_t *addresses = (const uintptr_t *)pages;

	if (require_traps(barrier) || reads_refuse_in_round(barrier, "another round") ||
	    accept_list(barrier, pages, count))
		return -1;
	if (!count)
		return 0;
	WRITE_ONCE(barrier->server, 0);
	for_each_listed_run(run, addresses, count)
		page_set_add(&barrier->revoked, run);

	KEEP_ERRNO;
	size_t taken = barrier->backend->reads->revoke(barrier, addresses, count);

	for_each_listed_run(run, addresses + taken, count - taken)
		page_set_remove(&barrier->revoked, run);
	for_each_listed_run(run, addresses, taken)
		audit_compare(barrier, run);
	__atomic_fetch_add(&barrier->counters.pages_revoked, taken, __ATOMIC_RELAXED);
	return taken;
}

void *reads_view(const pgc_barrier *barrier, uintptr_t address)
{
	if (barrier->revoked.count && range_contains(barrier_range(barrier), address) &&
	    bitmap_test(barrier->revoked.levels[0], barrier_page(barrier, address)))
		return barrier->backend->reads->view(barrier, address);
	return NULL;
}

void *pgc_barrier_view(const pgc_barrier *barrier, const void *address)
{
	void *view = barrier ? reads_view(barrier, (uintptr_t)address) : NULL;

	if (!view)
		fail(EINVAL, "%p is not in a revoked page", address);
	return view;
}

void *pgc_barrier_awaited(pgc_barrier *barrier)
{
	KEEP_ERRNO;

	if (!barrier || !barrier->revoked.count)
		return NULL;
	WRITE_ONCE(barrier->server, gettid());
	return (void *)barrier->backend->reads->awaited(barrier);
}

void barrier_note_wait(pgc_barrier *barrier, pid_t thread, uintptr_t address, uint64_t ns)
{
	__atomic_fetch_add(&barrier->counters.read_traps, 1, __ATOMIC_RELAXED);
	if (!barrier->on_trial)
		event_barrier_waited(thread, (void *)address, ns);
}

bool barrier_server_is_gone(const pgc_barrier *barrier, pid_t *suspect)
{
	pid_t server = READ_ONCE(barrier->server), earlier = *suspect;

	*suspect = server && tgkill(getpid(), server, 0) && errno == ESRCH ? server : 0;
	return earlier && earlier == *suspect;
}

void barrier_abandon_round(void)
{
	fatal("the thread that restores revoked pages has ended, and others wait for them");
}

static void restore(pgc_barrier *barrier, struct range run)
{
	audit_remember(barrier, run);
	barrier->backend->reads->restore(barrier, run);
	page_set_remove(&barrier->revoked, run);
}

int pgc_barrier_restore(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (require_traps(barrier) || barrier_accept_pages(barrier, start, size, &pages))
		return -1;

	size_t first = barrier_page(barrier, pages.start), end = barrier_page(barrier, pages.end);

	if (bitmap_next_clear(barrier->revoked.levels[0], first, end) < end)
		return fail(EINVAL, "%zu bytes at %p are not all revoked", size, start);

	KEEP_ERRNO;
	uint64_t traps = READ_ONCE(barrier->counters.read_traps);

	if (size)
		restore(barrier, pages);
	/* The scheduler may have queued a waiter behind us, where it would sit out the round. */
	if (READ_ONCE(barrier->counters.read_traps) != traps)
		os_yield(0);
	return 0;
}

void reads_end_round(pgc_barrier *barrier)
{
	while (barrier->revoked.count)
		restore(barrier, page_set_next_run(&barrier->revoked, barrier->range.start,
						   barrier->range.end));
}

int reads_refuse_in_round(const pgc_barrier *barrier, const char *what)
{
	if (!barrier->revoked.count)
		return 0;
	return fail(EINVAL, "%s must wait until every revoked page is restored", what);
}
