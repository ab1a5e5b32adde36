// SPDX-License-Identifier: MIT
/* What all read barriers share: argument checks, the set of revoked pages, and counters. */
#include "barrier/barrier.h"
#include "barrier/core.h"
#include "event/event.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static int require_traps(pgc_barrier *barrier)
{
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if (!barrier->revoked.memory)
		return fail(EINVAL, "pgc_barrier_trap_reads has not succeeded on this barrier");
	barrier_notice_fork(barrier);
	return 0;
}

int reads_open(pgc_barrier *barrier)
{
	if (page_set_init(&barrier->revoked, barrier->memory))
		return -1;
	if (!barrier->backend->trap_reads(barrier))
		return 0;
	page_set_destroy(&barrier->revoked);
	return -1;
}

int reads_start_thread(pgc_barrier *barrier)
{
	return barrier->backend->start_thread ? barrier->backend->start_thread(barrier) : 0;
}

int barrier_offer_reads(pgc_barrier *barrier)
{
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if (!barrier->backend->trap_reads)
		return fail(ENOTSUP, "barrier %s cannot trap reads", barrier->backend->name);
	barrier_notice_fork(barrier);
	if (barrier->revoked.memory ||
	    (!reads_experiment(barrier->backend) && !reads_open(barrier)))
		return 0;
	return fail(errno, "barrier %s cannot trap reads: %s", barrier->backend->name,
		    last_failure());
}

int pgc_barrier_trap_reads(pgc_barrier *barrier)
{
	return barrier_offer_reads(barrier) ? -1 : reads_start_thread(barrier);
}

void barrier_get_ready(pgc_barrier *barrier)
{
	int saved_errno = errno;

	if (!reads_start_thread(barrier) && barrier->backend->warm_view)
		barrier->backend->warm_view(barrier);
	errno = saved_errno;
}

void barrier_expect_revocation(pgc_barrier *barrier, uintptr_t start, size_t size)
{
	int saved_errno = errno;

	if (size && barrier->backend->expect_revocation)
		barrier->backend->expect_revocation(barrier, (struct range){ start, start + size });
	errno = saved_errno;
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
	int saved_errno = errno;

	if (require_traps(barrier) || reads_refuse_in_round(barrier, "another round") ||
	    accept_list(barrier, pages, count))
		return -1;
	if (!count)
		return 0;
	WRITE_ONCE(barrier->server, 0);
	for_each_listed_run(run, addresses, count)
		page_set_add(&barrier->revoked, barrier_page(barrier, run.start),
			     barrier_page(barrier, run.end));

	size_t taken = barrier->backend->revoke(barrier, addresses, count);

	for_each_listed_run(run, addresses + taken, count - taken)
		page_set_remove(&barrier->revoked, barrier_page(barrier, run.start),
				barrier_page(barrier, run.end));
	for (size_t i = 0; barrier->audit && i < taken; i++)
		audit_compare_revoked(barrier, addresses[i]);
	__atomic_fetch_add(&barrier->counters.pages_revoked, taken, __ATOMIC_RELAXED);
	errno = saved_errno;
	return taken;
}

void *pgc_barrier_view(const pgc_barrier *barrier, const void *address)
{
	if (barrier && barrier->revoked.count &&
	    range_contains(barrier_range(barrier), (uintptr_t)address) &&
	    page_set_has(&barrier->revoked, barrier_page(barrier, (uintptr_t)address)))
		return barrier->backend->view(barrier, (uintptr_t)address);
	fail(EINVAL, "%p is not in a revoked page", address);
	return NULL;
}

void *pgc_barrier_awaited(pgc_barrier *barrier)
{
	int saved_errno = errno;

	if (!barrier || !barrier->revoked.count)
		return NULL;
	WRITE_ONCE(barrier->server, gettid());

	uintptr_t page = barrier->backend->awaited(barrier);

	errno = saved_errno;
	return (void *)page;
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
	for (uintptr_t page = run.start; barrier->audit && page < run.end; page += OS_PAGE_SIZE)
		audit_remember_revoked(barrier, page);
	barrier->backend->restore(barrier, run);
	page_set_remove(&barrier->revoked, barrier_page(barrier, run.start),
			barrier_page(barrier, run.end));
}

int pgc_barrier_restore(pgc_barrier *barrier, void *start, size_t size)
{
	int saved_errno = errno;
	struct range pages;

	if (require_traps(barrier) || barrier_accept_pages(barrier, start, size, &pages))
		return -1;

	size_t first = barrier_page(barrier, pages.start), end = barrier_page(barrier, pages.end);

	if (bitmap_next_clear(barrier->revoked.levels[0], first, end) < end)
		return fail(EINVAL, "%zu bytes at %p are not all revoked", size, start);

	uint64_t traps = READ_ONCE(barrier->counters.read_traps);

	if (size)
		restore(barrier, pages);
	/* The scheduler may have queued a waiter behind us, where it would sit out the round. */
	if (READ_ONCE(barrier->counters.read_traps) != traps)
		os_yield(0);
	errno = saved_errno;
	return 0;
}

void reads_end_round(pgc_barrier *barrier)
{
	while (barrier->revoked.count) {
		struct range range = barrier_range(barrier);
		size_t page = page_set_next(&barrier->revoked, barrier_page(barrier, range.start),
					    barrier_page(barrier, range.end));

		restore(barrier, (struct range){ barrier_address(barrier, page),
						 barrier_address(barrier, page + 1) });
	}
}

int reads_refuse_in_round(const pgc_barrier *barrier, const char *what)
{
	if (!barrier->revoked.count)
		return 0;
	return fail(EINVAL, "%s must wait until every revoked page is restored", what);
}

/* A round may be under way on another thread, but it changes no bit of pages that are not its. */
int reads_refuse_if_revoked(const pgc_barrier *barrier, struct range pages)
{
	size_t end = barrier_page(barrier, pages.end);

	if (!READ_ONCE(barrier->revoked.count) ||
	    page_set_next(&barrier->revoked, barrier_page(barrier, pages.start), end) == end)
		return 0;
	return fail(EINVAL, "%zu bytes at %p include a revoked page", range_size(pages),
		    (void *)pages.start);
}
