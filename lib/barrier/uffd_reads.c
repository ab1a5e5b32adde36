// SPDX-License-Identifier: MIT
/*
 * The read barrier through userfaultfd. Revoking copies a page aside and drops it, so that a touch
 * finds it missing; UFFDIO_COPY brings it back, write-protected if it was clean, and wakes the
 * waiters. Unlike UFFDIO_MOVE, that flushes the TLB once a round and never beside the program,
 * keeps clean pages clean, and takes pages that a fork has shared.
 */
#include "barrier/uffd.h"

#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	PIDFD_OF_THIS_THREAD = -10000, /* Linux 6.15 */
	SCAN_GAP = 256 * OS_PAGE_SIZE, /* walking over this much costs less than another call */
};

static int uffd_trap_reads(pgc_barrier *barrier)
{
	struct uffd *uffd = barrier->state;
	uintptr_t doorbell = (uintptr_t)barrier_own(barrier, os_map(OS_PAGE_SIZE), OS_PAGE_SIZE);

	uffd->written = barrier_page_bitmap(barrier);
	uffd->armed.bits = barrier_table(barrier, 1, OS_HUGE_PAGE_SIZE);
	uffd->doorbell = (struct range){ doorbell, doorbell + OS_PAGE_SIZE };
	if (!uffd->written || !uffd->armed.bits || !doorbell)
		return fail(ENOMEM, "no address space for the barrier's tables");
	/* A range takes one descriptor, and the one that it has cannot serve system calls. */
	return aside_open(barrier) ? -1 : uffd_recover(barrier);
}

/* Dropping a page drops its write protection too. When in doubt, a page counts as written. */
static void note_written(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	uint64_t *written = uffd_of(barrier)->written, calls = 0;
	bool can_scan = descriptor_is_ours(&barrier->files[PAGEMAP]);

	for (size_t i = 0; i < count;) {
		struct range near = { pages[i], pages[i] };

		while (i < count && pages[i] - near.end <= SCAN_GAP)
			near.end = pages[i++] + OS_PAGE_SIZE;
		barrier_set_pages(barrier, written, near, false);
		if (!can_scan || uffd_scan(barrier, near, written, false, &calls))
			barrier_set_pages(barrier, written, near, true);
	}
}

/* Returns how many pages are surely gone. From Linux 6.16 on, one call flushes the TLB once. */
static size_t drop_batch(struct uffd *uffd, const uintptr_t *pages, size_t count)
{
	size_t runs = 0;

	for_each_listed_run(run, pages, count) {
		if (runs == ARRAY_SIZE(uffd->batch))
			break;
		uffd->batch[runs++] = (struct iovec){ (void *)run.start, range_size(run) };
	}

	long size = syscall(SYS_process_madvise, PIDFD_OF_THIS_THREAD, uffd->batch, runs,
			    MADV_DONTNEED_LOCKED, 0);

	return size > 0 ? (size_t)size >> OS_PAGE_SHIFT : 0;
}

static size_t drop(struct uffd *uffd, const uintptr_t *pages, size_t count)
{
	size_t done = 0, more;

	while (done < count && (more = drop_batch(uffd, pages + done, count - done)))
		done += more;
	for_each_listed_run(run, pages + done, count - done)
		if (madvise((void *)run.start, range_size(run), MADV_DONTNEED_LOCKED))
			return done + run_index;
	return count;
}

int uffd_copy_back(pgc_barrier *barrier, int faults, struct range *range)
{
	const uint64_t *written = uffd_of(barrier)->written;
	size_t end = barrier_page(barrier, range->end), limit = SIZE_MAX;

	while (range_size(*range)) {
		/* One call takes pages that are all written, or all clean. */
		size_t first = barrier_page(barrier, range->start);
		bool is_written = bitmap_test(written, first);
		size_t next = bitmap_next_bit(written, first, end, is_written ? ALL_BITS : 0);
		struct uffdio_copy copy = { .dst = range->start,
					    .src = (uintptr_t)aside_view(barrier, range->start),
					    .len = min_size((next - first) << OS_PAGE_SHIFT, limit),
					    .mode = is_written ? 0 : UFFDIO_COPY_MODE_WP };

		ioctl(faults, UFFDIO_COPY, &copy);
		if (copy.copy > 0)
			range->start += copy.copy;
		else if (errno == ENOENT && copy.len > OS_PAGE_SIZE)
			limit = OS_PAGE_SIZE; /* a call cannot span two mappings */
		else if (errno == ENOMEM || errno == EAGAIN)
			os_sleep(NS_PER_MS);
		else
			return errno;
	}
	return 0;
}

/* Returns 0 or an error number. */
static int bring_back(pgc_barrier *barrier, struct range range)
{
	const struct descriptor *faults = &barrier->files[FAULTS];
	int error = descriptor_is_ours(faults) ? uffd_copy_back(barrier, faults->number, &range) :
						 EBADF;

	/* The keeper could do no more for a page that is there. */
	if (!error || error == EEXIST)
		return error;
	/* Without a keeper, this is a child that was forked in mid-round, and is closing. */
	return keeper_ask(barrier, &range);
}

static size_t uffd_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	struct uffd *uffd = uffd_of(barrier);

	if (!keeper_connect(barrier))
		return 0;
	/* The misses overlap here, and leave the page tables in the cache for the kernel. */
	for (size_t i = 0; i < count; i++)
		prefetch((uintptr_t)pages[i]);
	count = chunks_arm(barrier, pages, count);
	note_written(barrier, pages, count);
	/* First, since it may touch a hole, which the keeper fills only if it is not absent. */
	aside_copy(&barrier->aside, pages, count);
	spin_lock(&uffd->keeper.filling);
	for_each_listed_run(run, pages, count)
		aside_set_absent(barrier, run, true);
	spin_unlock(&uffd->keeper.filling);

	size_t taken = drop(uffd, pages, count);

	/* A call that failed may have dropped some. The others refuse the copy. */
	for (size_t i = taken; i < count; i++) {
		struct range page = { pages[i], pages[i] + OS_PAGE_SIZE };

		bring_back(barrier, page);
		aside_set_absent(barrier, page, false);
	}
	return taken;
}

static void uffd_restore(pgc_barrier *barrier, struct range range)
{
	int error = bring_back(barrier, range);

	if (error)
		fatal("barrier uffd cannot restore %zu bytes at %p: %s", range_size(range),
		      (void *)range.start, strerrordesc_np(error));
	aside_set_absent(barrier, range, false);
	keeper_settle(barrier, range);
}

const struct pgc_read_backend uffd_read_backend = {
	.open = uffd_trap_reads,
	.start_thread = keeper_start,
	.expect_revocation = chunks_prepare,
	.revoke = uffd_revoke,
	.view = aside_view,
	.awaited = uffd_awaited,
	.restore = uffd_restore,
};
