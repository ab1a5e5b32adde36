// SPDX-License-Identifier: MIT
/*
 * Read-only pages and SIGSEGV. A tracked page is dirty exactly if it is not read-only, so leaving
 * more pages writable is always safe. That is how it stays within its share of vm.max_map_count.
 */
#include "barrier/backend.h"
#include "barrier/segv.h"
#include "os/signals.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct watch {
	pgc_barrier *barrier;
	struct watch *next;
	size_t mapped_size;
	size_t runs; /* of read-only pages; each adds two mappings */
	uint64_t read_only[];
};

/* Under segv_lock, like the fields above. */
static struct watch *watches;
static size_t total_runs, max_runs;

static size_t page_count(const struct watch *watch)
{
	return watch->barrier->tracked.capacity;
}

/* Runs that overlap or touch the pages. */
static size_t runs_near(const struct watch *watch, size_t from, size_t to)
{
	size_t count = 0;

	from -= from > 0;
	to = min_size(to + 1, page_count(watch));
	while ((from = bitmap_next_set(watch->read_only, from, to)) < to) {
		from = bitmap_next_clear(watch->read_only, from, to);
		count++;
	}
	return count;
}

static void open_everything(struct watch *watch)
{
	struct range range = watch->barrier->range;

	if (mprotect((void *)range.start, range_size(range), PROT_READ | PROT_WRITE))
		fatal("barrier mprotect cannot make its range writable again (errno %d)", errno);
	os_discard(watch->read_only, bitmap_bytes(page_count(watch)));
	total_runs -= watch->runs;
	watch->runs = 0;
	segv_note_change();
}

static void change(struct watch *watch, size_t from, size_t to, bool read_only)
{
	size_t growth = -runs_near(watch, from, to);

	/* Recorded first, for a child that another thread forks meanwhile. */
	if (read_only)
		bitmap_set_range(watch->read_only, from, to);
	/* It fails if the program has used up the mappings. Ours then merge back into one. */
	if (mprotect((void *)barrier_address(watch->barrier, from), (to - from) << OS_PAGE_SHIFT,
		     read_only ? PROT_READ : PROT_READ | PROT_WRITE)) {
		open_everything(watch);
		return;
	}
	if (!read_only)
		bitmap_clear_range(watch->read_only, from, to);
	growth += runs_near(watch, from, to);
	watch->runs += growth;
	total_runs += growth;
	segv_note_change();
}

static bool is_read_only(const struct watch *watch, size_t page)
{
	return page < page_count(watch) && bitmap_test(watch->read_only, page);
}

static void open_pages(struct watch *watch, size_t from, size_t to)
{
	if (total_runs >= max_runs) {
		/* Opening up to the nearer end of the run does not split it. */
		size_t more = 0;

		while (is_read_only(watch, from - more - 1) && is_read_only(watch, to + more))
			more++;
		if (is_read_only(watch, to + more))
			from -= more;
		else
			to += more;
	}
	change(watch, from, to, false);
}

static bool serve_fault(uintptr_t address)
{
	for (struct watch *watch = watches; watch; watch = watch->next) {
		size_t page = barrier_page(watch->barrier, address);

		if (is_read_only(watch, page)) {
			open_pages(watch, page, page + 1);
			watch->barrier->counters.faults++;
			return true;
		}
	}
	return false;
}

static int mprotect_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	struct watch *watch = barrier->state;
	size_t end = barrier_page(barrier, range.end);
	uint64_t signals = segv_lock();
	size_t first = bitmap_next_clear(watch->read_only, barrier_page(barrier, range.start), end);
	size_t last = first;

	for (size_t page = first; page < end;
	     page = bitmap_next_clear(watch->read_only, last, end)) {
		last = bitmap_next_set(watch->read_only, page, end);
		bitmap_set_range(cards, page, last);
	}
	if (rearm && first < last && (total_runs < max_runs || runs_near(watch, first, last))) {
		change(watch, first, last, true);
		barrier->counters.kernel_calls++;
	}
	segv_unlock(signals);
	return 0;
}

static int mprotect_untrack(pgc_barrier *barrier, struct range range)
{
	struct watch *watch = barrier->state;
	size_t from = barrier_page(barrier, range.start), to = barrier_page(barrier, range.end);
	uint64_t signals = segv_lock();

	if (bitmap_next_set(watch->read_only, from, to) < to)
		open_pages(watch, from, to);
	segv_unlock(signals);
	return 0;
}

/* Also before a fork: in the child, the pieces of a mapping would never merge again. */
static int mprotect_reset(pgc_barrier *barrier)
{
	uint64_t signals = segv_lock();

	open_everything(barrier->state);
	segv_unlock(signals);
	return 0;
}

static void mprotect_fork_prepare(pgc_barrier *barrier)
{
	mprotect_reset(barrier);
}

/* The program may have installed a handler past the interposers since. */
static int mprotect_harvest_begin(pgc_barrier *barrier)
{
	(void)barrier;
	return segv_claim(serve_fault);
}

static size_t map_count_limit(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
	char text[32];
	size_t limit = file && fgets(text, sizeof(text), file) ? strtoul(text, NULL, 10) : 65530;

	if (file)
		fclose(file);
	return limit;
}

static int mprotect_open(pgc_barrier *barrier)
{
	size_t size = sizeof(struct watch) + bitmap_bytes(barrier->tracked.capacity);
	size_t limit = map_count_limit();

	if (segv_claim(serve_fault))
		return -1;

	struct watch *watch = os_map(size);

	if (!watch)
		return fail(ENOMEM, "no address space for the barrier's tables");
	/* Pieces of a mapping merge again only if it had been written to before it was split. */
	*(volatile char *)barrier->range.start = 0;

	uint64_t signals = segv_lock();

	*watch = (struct watch){ .barrier = barrier, .next = watches, .mapped_size = size };
	barrier->state = watches = watch;
	max_runs = limit / 8;
	/* A mask survives exec, and threads inherit it. */
	segv_unlock(signals & ~os_signal_bit(SIGSEGV));
	return 0;
}

static void mprotect_close(pgc_barrier *barrier)
{
	struct watch *watch = barrier->state, **link = &watches;
	uint64_t signals = segv_lock();

	open_everything(watch);
	while (*link != watch)
		link = &(*link)->next;
	*link = watch->next;
	segv_unlock(signals);
	os_unmap(watch, watch->mapped_size);
}

const struct barrier_backend mprotect_backend = {
	.name = "mprotect",
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_CONCURRENT,
	.fault_cost = 80,
	.open = mprotect_open,
	.close = mprotect_close,
	.harvest_begin = mprotect_harvest_begin,
	.harvest = mprotect_harvest,
	.untrack = mprotect_untrack,
	.recover = mprotect_reset,
	.fork_prepare = mprotect_fork_prepare,
};
