// SPDX-License-Identifier: MIT
#include "barrier/aside.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define COPIES_SIZE (PGC_MAX_REVOKED * OS_PAGE_SIZE)
#define WARM_SIZE (COPIES_SIZE / 4)

int aside_open(struct aside *aside, const pgc_barrier *barrier)
{
	aside->barrier = barrier;
	aside->copies = os_map_aligned(COPIES_SIZE, OS_HUGE_PAGE_SIZE);
	aside->absent = barrier_page_bitmap(barrier);
	if (!aside->copies || !aside->absent)
		return fail(ENOMEM, "no address space for the view of revoked pages");
	/* Or the first round after each fork would take a fault for every copy. */
	madvise(aside->copies, COPIES_SIZE, MADV_WIPEONFORK);
	return 0;
}

void aside_close(struct aside *aside)
{
	if (!aside->barrier)
		return;
	os_unmap(aside->copies, COPIES_SIZE);
	side_table_close(aside->barrier->memory, aside->absent);
	aside->barrier = NULL;
}

void aside_warm(struct aside *aside)
{
	if (READ_ONCE(aside->warm))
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

void *aside_view(const struct aside *aside, uintptr_t address)
{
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

void aside_set_absent(struct aside *aside, struct range run, bool absent)
{
	size_t from = barrier_page(aside->barrier, run.start);
	size_t to = barrier_page(aside->barrier, run.end);

	if (absent)
		bitmap_set_range(aside->absent, from, to);
	else
		bitmap_clear_range(aside->absent, from, to);
}

bool aside_is_absent(const struct aside *aside, uintptr_t address)
{
	return aside->barrier && range_contains(barrier_range(aside->barrier), address) &&
	       bitmap_test(aside->absent, barrier_page(aside->barrier, address));
}
