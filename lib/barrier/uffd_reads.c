// SPDX-License-Identifier: MIT
/*
 * The read barrier through userfaultfd. Revoking copies a page aside and drops it, so that a touch
 * finds it missing; UFFDIO_COPY brings it back, write-protected if it was clean, and wakes the
 * waiters. Unlike UFFDIO_MOVE, that flushes the TLB once a round and never beside the program,
 * keeps clean pages clean, and takes pages that a fork has shared.
 */
#include "barrier/uffd.h"

#include <errno.h>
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

void traps_close(pgc_barrier *barrier)
{
	struct traps *traps = traps_of(barrier);

	if (!traps)
		return;
	keeper_close(barrier);
	chunks_close(barrier);
	aside_close(&traps->aside);
	side_table_close(barrier->memory, traps->written);
	os_unmap(traps, sizeof(*traps));
	uffd_of(barrier)->traps = NULL;
	barrier->capabilities &= ~BARRIER_READ_CAPABILITIES;
}

void traps_disconnect(pgc_barrier *barrier, bool in_child)
{
	if (!traps_of(barrier))
		return;
	if (in_child) {
		keeper_fork_child(barrier);
		traps_of(barrier)->aside.warm = false;
	}
	keeper_retire(barrier);
	chunks_forget(barrier);
}

int uffd_trap_reads(pgc_barrier *barrier)
{
	struct traps *traps = os_map(sizeof(*traps));

	if (!traps)
		return barrier_refused("mmap");
	uffd_of(barrier)->traps = traps;
	traps->written = barrier_page_bitmap(barrier);
	traps->keeper.doorbell = os_map(OS_PAGE_SIZE);
	/* A range takes one descriptor, and the one that it has cannot serve system calls. */
	if (!traps->written || !traps->keeper.doorbell)
		barrier_refused("mmap");
	else if (!aside_open(&traps->aside, barrier) && !chunks_open(barrier) &&
		 !uffd_recover(barrier))
		return 0;

	int saved_errno = errno;

	traps_close(barrier);
	errno = saved_errno;
	return -1;
}

void uffd_warm_view(pgc_barrier *barrier)
{
	aside_warm(&traps_of(barrier)->aside);
}

void uffd_expect_revocation(pgc_barrier *barrier, struct range range)
{
	if (keeper_connect(barrier))
		chunks_prepare(barrier, range);
}

/* Dropping a page drops its write protection too. When in doubt, a page counts as written. */
static void note_written(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	uint64_t *written = traps_of(barrier)->written;
	bool can_scan = descriptor_is_ours(&uffd_of(barrier)->pagemap);

	for (size_t i = 0; i < count;) {
		struct range near = { pages[i], pages[i] };

		while (i < count && pages[i] - near.end <= SCAN_GAP)
			near.end = pages[i++] + OS_PAGE_SIZE;
		bitmap_clear_range(written, barrier_page(barrier, near.start),
				   barrier_page(barrier, near.end));
		if (!can_scan || uffd_find_written(barrier, near, written))
			barrier_mark(barrier, written, near);
	}
}

/* Returns how many pages are surely gone. From Linux 6.16 on, one call flushes the TLB once. */
static size_t drop_batch(struct traps *traps, const uintptr_t *pages, size_t count)
{
	size_t runs = 0;

	for_each_listed_run(run, pages, count) {
		if (runs == ARRAY_SIZE(traps->batch))
			break;
		traps->batch[runs++] = (struct iovec){ (void *)run.start, range_size(run) };
	}

	long size = syscall(SYS_process_madvise, PIDFD_OF_THIS_THREAD, traps->batch, runs,
			    MADV_DONTNEED_LOCKED, 0);

	return size > 0 ? (size_t)size >> OS_PAGE_SHIFT : 0;
}

static size_t drop(struct traps *traps, const uintptr_t *pages, size_t count)
{
	size_t done = 0, more;

	while (done < count && (more = drop_batch(traps, pages + done, count - done)))
		done += more;
	for_each_listed_run(run, pages + done, count - done)
		if (madvise((void *)run.start, range_size(run), MADV_DONTNEED_LOCKED))
			return done + run_index;
	return count;
}

/* The first pages of the range that can come back in one call. */
static struct uffdio_copy next_copy(const pgc_barrier *barrier, struct range range)
{
	const struct traps *traps = traps_of(barrier);
	size_t first = barrier_page(barrier, range.start), end = barrier_page(barrier, range.end);
	bool written = bitmap_test(traps->written, first);

	end = written ? bitmap_next_clear(traps->written, first, end) :
			bitmap_next_set(traps->written, first, end);
	return (struct uffdio_copy){ .dst = range.start,
				     .src = (uintptr_t)aside_view(&traps->aside, range.start),
				     .len = (end - first) << OS_PAGE_SHIFT,
				     .mode = written ? 0 : UFFDIO_COPY_MODE_WP };
}

/* Shrinks the range to what is left to do. */
static int copy_back(pgc_barrier *barrier, int faults, struct range *range)
{
	size_t limit = SIZE_MAX;

	while (range_size(*range)) {
		struct uffdio_copy copy = next_copy(barrier, *range);

		copy.len = min_size(copy.len, limit);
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
	const struct descriptor *faults = &uffd_of(barrier)->faults;
	int error = descriptor_is_ours(faults) ? copy_back(barrier, faults->number, &range) : EBADF;

	/* The keeper could do no more for a page that is there. */
	if (!error || error == EEXIST)
		return error;
	/* Without a keeper, this is a child that was forked in mid-round, and is closing. */
	return keeper_is_listening(barrier) ? keeper_run(barrier, copy_back, &range) : 0;
}

size_t uffd_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	struct traps *traps = traps_of(barrier);

	if (!keeper_connect(barrier))
		return 0;
	/* The misses overlap here, and leave the page tables in the cache for the kernel. */
	for (size_t i = 0; i < count; i++)
		prefetch((uintptr_t)pages[i]);
	count = chunks_arm(barrier, pages, count);
	note_written(barrier, pages, count);
	/* First, since it may touch a hole, which the keeper fills only if it is not absent. */
	aside_copy(&traps->aside, pages, count);
	spin_lock(&traps->keeper.filling);
	for_each_listed_run(run, pages, count)
		aside_set_absent(&traps->aside, run, true);
	spin_unlock(&traps->keeper.filling);

	size_t taken = drop(traps, pages, count);

	/* A call that failed may have dropped some. The others refuse the copy. */
	for (size_t i = taken; i < count; i++) {
		struct range page = { pages[i], pages[i] + OS_PAGE_SIZE };

		bring_back(barrier, page);
		aside_set_absent(&traps->aside, page, false);
	}
	return taken;
}

void *uffd_view(const pgc_barrier *barrier, uintptr_t address)
{
	return aside_view(&traps_of(barrier)->aside, address);
}

void uffd_restore(pgc_barrier *barrier, struct range range)
{
	int error = bring_back(barrier, range);

	if (error)
		fatal("barrier uffd cannot restore %zu bytes at %p: %s", range_size(range),
		      (void *)range.start, strerrordesc_np(error));
	aside_set_absent(&traps_of(barrier)->aside, range, false);
	keeper_settle(barrier, range);
}
