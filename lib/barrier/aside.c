// SPDX-License-Identifier: MIT
#include "barrier/backend.h"

#include <string.h>
#include <sys/mman.h>

#define COPIES_SIZE (PGC_MAX_REVOKED * OS_PAGE_SIZE)
#define WARM_SIZE (COPIES_SIZE / 4)

int aside_open(pgc_barrier *barrier)
{
	void *copies =
		barrier_own(barrier, os_map_aligned(COPIES_SIZE, OS_HUGE_PAGE_SIZE), COPIES_SIZE);
	uint64_t *absent = barrier_page_bitmap(barrier);

	if (!copies || !absent)
		return fail(ENOMEM, "no address space for the view of revoked pages");
	/* Or the first round after each fork would take a fault for every copy. */
	madvise(copies, COPIES_SIZE, MADV_WIPEONFORK);
	barrier->aside.copies = copies;
	barrier->aside.absent = absent;
	return 0;
}

void aside_warm(struct aside *aside)
{
	if (!aside->copies || READ_ONCE(aside->warm))
		return;
	WRITE_ONCE(aside->warm, true);
	os_prefer_huge_pages(aside->copies, COPIES_SIZE);
	os_populate(aside->copies, WARM_SIZE);
}

void aside_copy(struct aside *aside, const uintptr_t *pages, size_t count)
{
	aside->count = count;
	memcpy(aside->pages, pages, count * sizeof(*pages));
	for_each_listed_run(run, pages, count)
		memcpy(aside->copies[run_index], (void *)run.start, range_size(run));
}

void *aside_view(const pgc_barrier *barrier, uintptr_t address)
{
	const struct aside *aside = &barrier->aside;
	size_t low = 0, high = aside->count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (aside->pages[middle] <= address)
			low = middle;
		else
			high = middle;
	}
	return aside->copies[low] + address % OS_PAGE_SIZE;
}

void aside_set_absent(pgc_barrier *barrier, struct range run, bool absent)
{
	barrier_set_pages(barrier, barrier->aside.absent, run, absent);
}

bool aside_is_absent(const pgc_barrier *barrier, uintptr_t address)
{
	return barrier->aside.absent && range_contains(barrier_range(barrier), address) &&
	       bitmap_test(barrier->aside.absent, barrier_page(barrier, address));
}
