// SPDX-License-Identifier: MIT
#include "cli/bed.h"

#include "barrier/barrier.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct bed bed_open(const char *barrier, size_t pages)
{
	struct bed bed = { .words = os_map_aligned(pages * OS_PAGE_SIZE, OS_HUGE_PAGE_SIZE),
			   .pages = pages };

	bed.barrier = pgc_barrier_open(barrier, bed.words, pages * OS_PAGE_SIZE);
	CHECK(bed.barrier);
	bed.cards_size = bitmap_bytes(pages * OS_PAGE_SIZE >> pgc_barrier_card_shift(bed.barrier));
	bed.cards = os_map(bed.cards_size);
	CHECK(bed.cards);
	return bed;
}

struct bed bed_armed(const char *barrier, size_t pages)
{
	struct bed bed = bed_open(barrier, pages);

	/* Soft-dirty has one bit for a whole huge page. */
	madvise(bed.words, pages * OS_PAGE_SIZE, MADV_NOHUGEPAGE);
	for (size_t page = 0; page < pages; page++)
		*bed_page(&bed, page) = 1;
	CHECK(pgc_barrier_track(bed.barrier, bed.words, pages * OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	return bed;
}

bool bed_can(const struct bed *bed, unsigned int capability)
{
	return pgc_barrier_capabilities(bed->barrier) & capability;
}

uintptr_t *bed_page(const struct bed *bed, size_t page)
{
	return bed->words + page * (OS_PAGE_SIZE / sizeof(uintptr_t));
}

size_t bed_harvest(struct bed *bed, unsigned int flags)
{
	memset(bed->cards, 0, bed->cards_size);
	CHECK(pgc_barrier_harvest(bed->barrier, bed->cards, flags) == 0);
	return bitmap_count(bed->cards, 0, bed->cards_size * 8);
}

bool bed_reported(const struct bed *bed, const void *address)
{
	size_t offset = (uintptr_t)address - (uintptr_t)bed->words;

	return bitmap_test(bed->cards, offset >> pgc_barrier_card_shift(bed->barrier));
}

pid_t bed_fork(struct bed *bed, bool announced)
{
	if (announced)
		barrier_fork_prepare(bed->barrier);

	pid_t child = fork();

	if (announced && !child)
		barrier_fork_child(bed->barrier);
	return child;
}

long page_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}
