// SPDX-License-Identifier: MIT
/*
 * Read-only pages and SIGSEGV. A tracked page is dirty exactly if it is not read-only, so leaving
 * more pages writable is always safe. That is how it stays within its share of vm.max_map_count.
 *
 * A revoked page allows no access, and keeps its bit in `read_only` for when it comes back. Its
 * copy is written back through /proc/self/mem, which ignores protections.
 */
#include "barrier/backend.h"
#include "barrier/segv.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MEMORY }; /* in barrier->files */

struct waiter {
	struct waiter *next;
	uintptr_t page;
	uint64_t since_ns;
	pid_t thread;
	uint32_t released;
};

struct watch {
	pgc_barrier *barrier;
	size_t runs; /* of read-only pages; each adds two mappings */
	struct waiter *waiters; /* the latest first */
	uint64_t *read_only;
};

/* Under segv_lock, like the fields above. */
static size_t total_runs, max_runs;

/* Runs that overlap or touch the pages. */
static size_t runs_near(const struct watch *watch, size_t from, size_t to)
{
	size_t count = 0;

	for_each_set_run(run, watch->read_only, left_of(from, 1), to + 1)
		count++;
	return count;
}

static void make_writable(uintptr_t start, uintptr_t end)
{
	if (start < end && mprotect((void *)start, end - start, PROT_READ | PROT_WRITE))
		fatal("barrier mprotect cannot make its range writable again (errno %d)", errno);
}

/* But for the revoked pages. It splits no mapping. */
static void open_everything(struct watch *watch)
{
	const struct aside *aside = &watch->barrier->aside;
	struct range range = barrier_range(watch->barrier);
	size_t first = barrier_page(watch->barrier, range.start);
	uintptr_t start = range.start;

	for (size_t i = 0; i < aside->count; i++) {
		if (!aside_is_absent(watch->barrier, aside->pages[i]))
			continue;
		make_writable(start, aside->pages[i]);
		start = aside->pages[i] + OS_PAGE_SIZE;
	}
	make_writable(start, range.end);
	os_discard(&watch->read_only[first / BITS_PER_WORD],
		   bitmap_bytes(first % BITS_PER_WORD + (range_size(range) >> OS_PAGE_SHIFT)));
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
	uintptr_t address = barrier_address(watch->barrier, page);

	return range_contains(barrier_range(watch->barrier), address) &&
	       bitmap_test(watch->read_only, page) && !aside_is_absent(watch->barrier, address);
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

/* It lets go of the lock meanwhile. Once it is released, the watch may be gone. */
static void wait_for_page(struct watch *watch, uintptr_t page)
{
	static __thread struct waiter self;
	pid_t suspect = 0;

	self = (struct waiter){ watch->waiters, page, os_now_ns(), gettid(), false };
	WRITE_ONCE(watch->waiters, &self);
	for (;;) {
		segv_unlock(UINT64_MAX);
		os_await_change(&self.released, false, os_now_ns() + BARRIER_WATCH_MS * NS_PER_MS);
		segv_lock();
		if (self.released)
			return;
		if (barrier_server_is_gone(watch->barrier, &suspect))
			barrier_abandon_round();
	}
}

static bool mprotect_fault(pgc_barrier *barrier, const siginfo_t *info, ucontext_t *frame)
{
	struct watch *watch = barrier->state;
	uintptr_t address = (uintptr_t)info->si_addr;
	size_t page = barrier_page(barrier, address);

	(void)frame;
	if (info->si_code != SEGV_ACCERR)
		return false;
	if (aside_is_absent(barrier, address)) {
		wait_for_page(watch, align_down(address, OS_PAGE_SIZE));
		return true;
	}
	if (!is_read_only(watch, page))
		return false;
	open_pages(watch, page, page + 1);
	barrier->counters.faults++;
	return true;
}

static int mprotect_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	struct watch *watch = barrier->state;
	size_t end = barrier_page(barrier, range.end);
	size_t first = end, last = 0;
	HOLD_SEGV_LOCK;

	for_each_clear_run(run, watch->read_only, barrier_page(barrier, range.start), end) {
		bitmap_set_range(cards, run.start, run.end);
		first = min_size(first, run.start);
		last = run.end;
	}
	if (rearm && first < last && (total_runs < max_runs || runs_near(watch, first, last))) {
		change(watch, first, last, true);
		barrier->counters.kernel_calls++;
	}
	return 0;
}

static int mprotect_untrack(pgc_barrier *barrier, struct range range)
{
	struct watch *watch = barrier->state;
	size_t from = barrier_page(barrier, range.start), to = barrier_page(barrier, range.end);
	HOLD_SEGV_LOCK;

	if (bitmap_next_set(watch->read_only, from, to) < to)
		open_pages(watch, from, to);
	return 0;
}

/* It is for the memory of the process that opened it. */
static int open_memory(pgc_barrier *barrier)
{
	return barrier_open_file(&barrier->files[MEMORY], "/proc/thread-self/mem", O_WRONLY);
}

static bool can_write_past_protection(int memory)
{
	void *page = mmap(NULL, OS_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return false;

	bool can = syscall(SYS_pwrite64, memory, "", 1, page) == 1;

	os_unmap(page, OS_PAGE_SIZE);
	return can;
}

static int mprotect_trap_reads(pgc_barrier *barrier)
{
	if (open_memory(barrier))
		return -1;
	/* A kernel may be built or booted to honour protections there. */
	if (!can_write_past_protection(barrier->files[MEMORY].number))
		return fail(ENOTSUP, "/proc/thread-self/mem cannot write to a protected page");

	HOLD_SEGV_LOCK;

	if (aside_open(barrier))
		return -1;
	barrier_gain(barrier, PGC_BARRIER_READS);
	return 0;
}

/* Gives absent pages the protection that they had. */
static void give_back(struct watch *watch, struct range run)
{
	const pgc_barrier *barrier = watch->barrier;
	size_t end = barrier_page(barrier, run.end);

	for (size_t page = barrier_page(barrier, run.start), next; page < end; page = next) {
		bool read_only = bitmap_test(watch->read_only, page);

		next = bitmap_next_bit(watch->read_only, page, end, read_only ? ALL_BITS : 0);
		if (mprotect((void *)barrier_address(barrier, page), (next - page) << OS_PAGE_SHIFT,
			     read_only ? PROT_READ : PROT_READ | PROT_WRITE)) {
			open_everything(watch);
			make_writable(run.start, run.end);
			break;
		}
	}
	aside_set_absent(watch->barrier, run, false);
	segv_note_change();
}

static size_t mprotect_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	if (open_memory(barrier))
		return 0;

	HOLD_SEGV_LOCK;

	aside_copy(&barrier->aside, pages, count);
	for_each_listed_run(run, pages, count) {
		if (mprotect((void *)run.start, range_size(run), PROT_NONE)) {
			/* No mapping is left. This undoes any part of the call. */
			open_everything(barrier->state);
			return run_index;
		}
		aside_set_absent(barrier, run, true);
	}
	return count;
}

static uintptr_t mprotect_awaited(pgc_barrier *barrier)
{
	struct watch *watch = barrier->state;
	uintptr_t page = 0;

	if (!READ_ONCE(watch->waiters))
		return 0;

	HOLD_SEGV_LOCK;

	for (const struct waiter *waiter = watch->waiters; waiter; waiter = waiter->next)
		page = waiter->page;
	return page;
}

static void write_back(pgc_barrier *barrier, struct range run)
{
	while (range_size(run)) {
		if (open_memory(barrier))
			fatal("barrier mprotect cannot restore a page: %s", last_failure());

		long size = syscall(SYS_pwrite64, barrier->files[MEMORY].number,
				    aside_view(barrier, run.start), range_size(run), run.start);

		if (size > 0)
			run.start += size;
		else if (errno != ENOMEM && errno != EBADF)
			fatal("barrier mprotect cannot restore a page (errno %d)", errno);
	}
}

static void mprotect_restore(pgc_barrier *barrier, struct range run)
{
	struct watch *watch = barrier->state;

	write_back(barrier, run);

	HOLD_SEGV_LOCK;

	give_back(watch, run);
	for (struct waiter **link = &watch->waiters, *waiter; (waiter = *link);) {
		if (!range_contains(run, waiter->page)) {
			link = &waiter->next;
			continue;
		}
		WRITE_ONCE(*link, waiter->next);
		/* It cannot leave its handler before we unlock. */
		os_publish(&waiter->released, true);
		barrier_note_wait(barrier, waiter->thread, waiter->page,
				  os_now_ns() - waiter->since_ns);
	}
}

static void mprotect_fork_child(pgc_barrier *barrier)
{
	struct watch *watch = barrier->state;

	barrier_close_files(barrier);
	watch->waiters = NULL;
}

/* Also before a fork: in the child, the pieces of a mapping would never merge again. */
static int mprotect_reset(pgc_barrier *barrier)
{
	HOLD_SEGV_LOCK;

	open_everything(barrier->state);
	return 0;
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

/* Pieces of a mapping merge again only if it had been written to before it was split. */
static void write_once(uintptr_t address)
{
	*(volatile char *)address = 0;
}

static size_t closed_pages(const pgc_barrier *barrier)
{
	const struct watch *watch = barrier->state;
	HOLD_SEGV_LOCK;

	return barrier->aside.count + bitmap_count(watch->read_only,
						   barrier_page(barrier, barrier->range.start),
						   barrier_page(barrier, barrier->range.end));
}

static int mprotect_extend(pgc_barrier *barrier, struct range piece)
{
	struct rlimit limit;

	/* It counts only writable pages, and refuses to make more so. */
	if (!getrlimit(RLIMIT_DATA, &limit) && limit.rlim_cur != RLIM_INFINITY &&
	    !reservation_has_headroom(closed_pages(barrier) << OS_PAGE_SHIFT))
		return fail(ENOMEM, "RLIMIT_DATA leaves no room to make the range writable again");
	write_once(piece.start == barrier->range.end ? piece.start : piece.end - 1);
	return 0;
}

static int mprotect_open(pgc_barrier *barrier)
{
	struct watch *watch = barrier->state;
	size_t limit = map_count_limit();

	watch->read_only = barrier_page_bitmap(barrier);
	if (!watch->read_only)
		return fail(ENOMEM, "no address space for the barrier's tables");
	write_once(barrier->memory->origin);

	HOLD_SEGV_LOCK;

	watch->barrier = barrier;
	max_runs = limit / 8;
	return 0;
}

static void mprotect_close(pgc_barrier *barrier)
{
	mprotect_reset(barrier);
}

static const struct pgc_read_backend mprotect_read_backend = {
	.open = mprotect_trap_reads,
	.revoke = mprotect_revoke,
	.view = aside_view,
	.awaited = mprotect_awaited,
	.restore = mprotect_restore,
};

const struct pgc_backend mprotect_backend = {
	.name = "mprotect",
	.state_size = sizeof(struct watch),
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_CONCURRENT,
	.fault_cost = 80,
	.open = mprotect_open,
	.close = mprotect_close,
	.extend = mprotect_extend,
	.fault = mprotect_fault,
	.harvest = mprotect_harvest,
	.untrack = mprotect_untrack,
	.reads = &mprotect_read_backend,
	.recover = mprotect_reset,
	.fork_prepare = mprotect_reset,
	.fork_child = mprotect_fork_child,
};
