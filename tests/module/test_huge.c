// SPDX-License-Identifier: MIT
/* Huge pages, for memory that no harvest has asked about. */
#include "module/view.h"

enum { CHUNKS = 3, PAGES = CHUNKS * TABLE_PAGES };

static size_t chunks_mapped_huge(void)
{
	return figure_in("/proc/self/smaps_rollup", "FilePmdMapped:") * 1024 / (TABLE_PAGES * PAGE);
}

static size_t pages_held(struct heap heap)
{
	return status_of(heap).counters.pages;
}

static struct heap filled_with_huge_pages(void)
{
	struct heap heap = heap_with_huge_pages(reserve(PAGES), PAGES);

	fill(heap, 1);
	CHECK(chunks_mapped_huge() == CHUNKS - 1 && pages_held(heap) == PAGES);
	return heap;
}

static void a_harvest_splits_only_what_it_asks_about(void)
{
	struct heap heap = filled_with_huge_pages();

	CHECK(status_of(heap).counters.missing_faults == TABLE_PAGES + CHUNKS - 1);
	CHECK(try_harvest(heap, TABLE_PAGES, 10, 0) == 0 && count_reported(heap) == 10);
	CHECK(is_filled(heap, 1) && chunks_mapped_huge() == CHUNKS - 2);
	CHECK(harvest(heap) == PAGES - 10 && is_filled(heap, 1) && harvest(heap) == 0);
	*word(heap, 700) = *word(heap, 1400) = 0;
	CHECK(harvest(heap) == 2 && reported(heap, 700) && reported(heap, 1400));
	CHECK(chunks_mapped_huge() == 0 && pages_held(heap) == PAGES);
}

static void releasing_frees_any_part_and_the_whole_is_huge_again(void)
{
	struct heap heap = filled_with_huge_pages();

	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 600, PAGES - 600) == 0 && pages_held(heap) == 600);
	CHECK(try_harvest(heap, 600, PAGES - 600, 0) == 0 && count_reported(heap) == 0);
	CHECK(*word(heap, 599) == 600 && *word(heap, 600) == 0 && *word(heap, PAGES - 1) == 0);
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 0, PAGES) == 0 && pages_held(heap) == 0);
	CHECK(*word(heap, 600) == 0 && pages_held(heap) == TABLE_PAGES);
}

/* The pipe shows whether the heap still has the page that was pinned. */
static void a_pinned_page_is_not_replaced_and_stays_dirty(void)
{
	struct heap heap = filled_with_huge_pages();
	int pipe_end = pin_in_pipe(heap, 700, 1);
	uint64_t contents[PAGE / 8];

	CHECK(harvest(heap) == PAGES);
	CHECK(harvest(heap) == TABLE_PAGES);
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 600, 1) == 0);
	CHECK(*word(heap, 600) == 0 && *word(heap, 601) == 602);
	*word(heap, 600) = 601;

	pid_t child = fork_checked();

	if (!child)
		_exit(!is_filled(heap, 1));
	*word(heap, 700) = 42;
	CHECK(outcome_of(child) == 0 && read(pipe_end, contents, PAGE) == PAGE &&
	      contents[0] == 42);
	CHECK(harvest(heap) == TABLE_PAGES);
	CHECK(harvest(heap) == 0 && *word(heap, 700) == 42);
}

static void fork_gives_each_its_own(void)
{
	struct heap heap = filled_with_huge_pages();

	CHECK(signal_from_reading(heap.start) == 0 && is_filled(heap, 1));
	CHECK(chunks_mapped_huge() == CHUNKS - 1);

	pid_t child = fork_checked();

	if (!child) {
		CHECK(*word(heap, 600) == 601 && adopt(heap) == 0 && is_filled(heap, 1));
		fill(heap, 3);
		_exit(!(harvest(heap) == PAGES && is_filled(heap, 3)));
	}
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 1400, 1) == 0);
	fill(heap, 2);
	CHECK(outcome_of(child) == 0 && is_filled(heap, 2) && harvest(heap) == PAGES);
}

static void any_part_can_be_protected_advised_or_unmapped(void)
{
	for (int advice = 0; advice <= LAST_ADVICE; advice++) {
		struct heap heap = filled_with_huge_pages();

		madvise((void *)word(heap, 600), (PAGES - 600) * PAGE, advice);
		CHECK(is_filled(heap, 1) && harvest(heap) == PAGES && is_filled(heap, 1));
		heap_free(heap);
	}

	struct heap heap = filled_with_huge_pages();

	CHECK(mprotect((void *)word(heap, 600), PAGE, PROT_READ) == 0 && is_filled(heap, 1));
	CHECK(munmap((void *)word(heap, 1400), PAGE) == 0 && pages_held(heap) == PAGES - 1);
	CHECK(*word(heap, 1399) == 1400 && harvest(heap) == PAGES - 1);
}

static void such_a_heap_gets_no_view(void)
{
	struct heap heap = filled_with_huge_pages();

	CHECK_ERRNO(map_view(heap, view_of(heap).start), EBUSY);
}

static struct heap raced;
static volatile bool stops;

/* Adds 1 to each of some pages in turn, and returns how often. */
static void *count_up(void *unused)
{
	uintptr_t laps;

	(void)unused;
	for (laps = 0; !stops; laps++)
		for (size_t page = TABLE_PAGES; page < PAGES; page += 64)
			++*word(raced, page);
	return (void *)laps;
}

/* A copy that follows the cards must end up equal, and no store may land in a page that is gone. */
static void a_racing_writer_loses_nothing_to_a_split(void)
{
	uint64_t copy[PAGES];

	for (int round = 0; round < 20; round++) {
		/* Where a page table is left over, a huge page gets small entries. */
		if (round % 4 == 0)
			raced = heap_with_huge_pages(reserve(PAGES), PAGES);
		CHECK(on_pages(PAGEGC_IOC_RELEASE, raced, 0, PAGES) == 0);
		memset(copy, 0, sizeof(copy));
		stops = false;

		pthread_t writer = start_thread(count_up, NULL);
		uint64_t laps = 0;

		while (round % 2 && !*word(raced, PAGES - 64))
			sched_yield();
		for (int pass = 0; pass < 5; pass++) {
			if (pass == 4) {
				stops = true;
				laps = result_of(writer);
			}
			harvest(raced);
			for (size_t page = TABLE_PAGES; page < PAGES; page += 64)
				copy[page] =
					reported(raced, page) ? *word(raced, page) : copy[page];
		}
		for (size_t page = TABLE_PAGES; page < PAGES; page += 64)
			CHECK(copy[page] == laps);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		DIRTY_BITS(a_harvest_splits_only_what_it_asks_about),
		DIRTY_BITS(releasing_frees_any_part_and_the_whole_is_huge_again),
		DIRTY_BITS(a_pinned_page_is_not_replaced_and_stays_dirty),
		DIRTY_BITS(fork_gives_each_its_own),
		DIRTY_BITS(any_part_can_be_protected_advised_or_unmapped),
		DIRTY_BITS(such_a_heap_gets_no_view),
		DIRTY_BITS(a_racing_writer_loses_nothing_to_a_split),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
