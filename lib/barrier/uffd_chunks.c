// SPDX-License-Identifier: MIT
/*
 * Where missing pages trap. In that mode every first touch would go to another thread, get no huge
 * page, and without privilege fail inside a system call. So it is armed only in the 2 MiB chunks
 * that have had a page revoked, and their holes are filled with the shared zero page beforehand.
 *
 * Adding the mode keeps the pages' write protection. Dropping it takes an unregistration, after
 * which they all read as written: a chunk stays armed until it is released as a whole.
 */
#include "barrier/uffd.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum {
	MAX_RUNS = 4096, /* of armed chunks; each adds two mappings */
	MAX_BRIDGE = 64, /* chunks that are armed only to join a run, once there are that many */
};

_Static_assert(4 * MAX_BRIDGE <= 8 * TABLE_MARGIN, "chunk_of needs no bounds check");

/* From MAX_BRIDGE: each has that many neighbours on both sides, within the table's margin. */
static size_t chunk_of(const pgc_barrier *barrier, uintptr_t address)
{
	return address / OS_HUGE_PAGE_SIZE - barrier->base / OS_HUGE_PAGE_SIZE + MAX_BRIDGE;
}

static struct range span(const pgc_barrier *barrier, size_t from, size_t to)
{
	uintptr_t base = (barrier->base / OS_HUGE_PAGE_SIZE - MAX_BRIDGE) * OS_HUGE_PAGE_SIZE;
	struct range chunks = { base + from * OS_HUGE_PAGE_SIZE, base + to * OS_HUGE_PAGE_SIZE };

	return range_overlap(barrier_range(barrier), chunks);
}

void chunks_forget(pgc_barrier *barrier)
{
	struct armed_chunks *armed = &uffd_of(barrier)->armed;

	if (armed->runs)
		bitmap_clear_range(armed->bits, chunk_of(barrier, barrier->range.start),
				   chunk_of(barrier, barrier->range.end) + 1);
	*armed = (struct armed_chunks){ .bits = armed->bits };
}

static size_t armed_neighbours(const struct armed_chunks *armed, size_t from, size_t to)
{
	return bitmap_test(armed->bits, from - 1) + bitmap_test(armed->bits, to);
}

/* None of them is armed. */
static bool arm_span(pgc_barrier *barrier, size_t from, size_t to)
{
	struct armed_chunks *armed = &uffd_of(barrier)->armed;
	struct range range = span(barrier, from, to);
	int faults = barrier_descriptor(&barrier->files[FAULTS]);

	if (faults < 0 || madvise((void *)range.start, range_size(range), MADV_POPULATE_READ) ||
	    uffd_register(faults, range, UFFDIO_REGISTER_MODE_WP | UFFDIO_REGISTER_MODE_MISSING))
		return false;
	armed->runs += 1 - armed_neighbours(armed, from, to);
	bitmap_set_range(armed->bits, from, to);
	return true;
}

static bool arm(pgc_barrier *barrier, size_t chunk)
{
	const struct armed_chunks *armed = &uffd_of(barrier)->armed;

	if (bitmap_test(armed->bits, chunk))
		return true;
	if (armed->runs < MAX_RUNS)
		return arm_span(barrier, chunk, chunk + 1);
	for (size_t distance = 1; distance <= MAX_BRIDGE; distance++) {
		if (bitmap_test(armed->bits, chunk - distance))
			return arm_span(barrier, chunk - distance + 1, chunk + 1);
		if (bitmap_test(armed->bits, chunk + distance))
			return arm_span(barrier, chunk, chunk + distance);
	}
	return false;
}

size_t chunks_arm(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	struct armed_chunks *armed = &uffd_of(barrier)->armed;
	size_t done = 0;

	spin_lock(&armed->lock);
	while (done < count && arm(barrier, chunk_of(barrier, pages[done])))
		done++;
	spin_unlock(&armed->lock);
	return done;
}

void chunks_prepare(pgc_barrier *barrier, struct range range)
{
	const struct armed_chunks *armed = &uffd_of(barrier)->armed;
	size_t last = chunk_of(barrier, range.end - 1);

	if (!keeper_connect(barrier))
		return;
	for (size_t chunk = chunk_of(barrier, range.start); chunk <= last; chunk++) {
		uintptr_t page = span(barrier, chunk, chunk + 1).start;

		/*
		 * Advice on a part of a huge page splits it. Otherwise the pause would split its
		 * mapping, and the revoked parts would stay allocated until memory ran short.
		 */
		if (!bitmap_test(armed->bits, chunk) && chunks_arm(barrier, &page, 1))
			madvise((void *)page, OS_PAGE_SIZE, MADV_COLD);
	}
}

/* Each of these chunks is armed, and has no revoked page. */
static int disarm(pgc_barrier *barrier, int faults, size_t from, size_t to)
{
	struct armed_chunks *armed = &uffd_of(barrier)->armed;
	struct range range = span(barrier, from, to);
	size_t runs = armed->runs + armed_neighbours(armed, from, to) - 1;

	if (runs > MAX_RUNS || uffd_unregister(faults, range))
		return 0;
	armed->runs = runs;
	bitmap_clear_range(armed->bits, from, to);
	return uffd_register(faults, range, UFFDIO_REGISTER_MODE_WP);
}

/* A hole that this leaves is filled when it is touched. */
static void map_zero_pages(int faults, struct range range)
{
	while (range.start < range.end) {
		struct uffdio_zeropage request = { .range = { range.start, range_size(range) } };

		ioctl(faults, UFFDIO_ZEROPAGE, &request);
		range.start += request.zeropage > 0 ? (size_t)request.zeropage : OS_PAGE_SIZE;
	}
}

static int release(pgc_barrier *barrier, struct range range)
{
	const uint64_t *armed = uffd_of(barrier)->armed.bits;
	size_t first = chunk_of(barrier, range.start), end = chunk_of(barrier, range.end - 1) + 1;
	struct range rounded = span(barrier, first, end);
	size_t from = first + (rounded.start < range.start), to = end - (rounded.end > range.end);
	int faults = 0;

	if (bitmap_next_set(armed, first, end) < end)
		faults = barrier_descriptor(&barrier->files[FAULTS]);
	if (faults < 0)
		return -1;
	for_each_set_run(run, armed, from, to)
		if (disarm(barrier, faults, run.start, run.end))
			return -1;
	os_discard((void *)range.start, range_size(range));
	for_each_set_bit(chunk, armed, first, end)
		map_zero_pages(faults, range_overlap(range, span(barrier, chunk, chunk + 1)));
	return 0;
}

int uffd_release(pgc_barrier *barrier, struct range range)
{
	struct spinlock *lock = &uffd_of(barrier)->armed.lock;

	if (!barrier->traps_reads) {
		os_discard((void *)range.start, range_size(range));
		return 0;
	}
	spin_lock(lock);

	int result = release(barrier, range);

	spin_unlock(lock);
	return result;
}
