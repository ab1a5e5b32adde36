// SPDX-License-Identifier: MIT
/* On every back end of the table: the contract of lib/cli/contract.c, and what each may cost. */
#define PGC_SOFTWARE_CARDS
#include <pagegc.h>

#include "barrier/barrier.h"
#include "cli/contract.h"
#include "support/cards.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHUNK = BARRIER_CHUNK / OS_PAGE_SIZE };

/* Ends inside a chunk, and inside a word of the bitmap. */
enum { PAGES = 2 * CHUNK + 77 };

static const char *name;

static void store(struct bed *bed, size_t page, uintptr_t value)
{
	PGC_STORE(*bed_page(bed, page), value);
}

/* Its bits are cleared for the whole process or not at all. */
static bool always_faults(void)
{
	return !strcmp(name, "softdirty");
}

static struct bed bed_with_hot_pages(size_t pages)
{
	struct bed bed = bed_armed(name, pages);

	if (!barrier_fault_cost(bed.barrier)) {
		fputs("it has no fault_cost\n", stderr);
		_exit(CONTRACT_SKIPPED);
	}
	return bed;
}

static void resume(struct bed *bed)
{
	memset(bed->cards, 0, bed->cards_size);
	CHECK(pgc_barrier_resume(bed->barrier, bed->cards) == 0);
}

static size_t harvest_and_resume(struct bed *bed, unsigned int flags)
{
	size_t reported = bed_harvest(bed, flags);

	resume(bed);
	return reported;
}

static void check_hot_pages(unsigned int flags)
{
	enum { HOT = 100, CYCLES = 30 };
	struct bed bed = bed_armed(name, PAGES);
	long faults = page_faults();

	for (int cycle = 0; cycle < CYCLES; cycle++) {
		for (size_t page = 0; page < HOT; page++)
			store(&bed, 3 * page, cycle);
		CHECK(harvest_and_resume(&bed, flags) ==
		      (bed_can(&bed, PGC_BARRIER_SELECTIVE) ? HOT : PAGES));
	}
	CHECK(always_faults() || page_faults() - faults < HOT * CYCLES / 5);
	CHECK(always_faults() || pgc_barrier_read_counters(bed.barrier).faults < HOT * CYCLES / 5);

	/* Once they cool down, they drop out of the reports. */
	for (int cycle = 0; bed_can(&bed, PGC_BARRIER_SELECTIVE) && harvest_and_resume(&bed, flags);
	     cycle++)
		CHECK(cycle < 200);
	pgc_barrier_close(bed.barrier);
}

static void stops_faulting_on_hot_pages(void)
{
	check_hot_pages(0);
	check_hot_pages(PGC_HARVEST_PAUSE);
}

/* As when each pause promotes into holes: only the first chunk is hot. */
static void remembers_hot_pages_when_a_pause_lifts_the_watch(void)
{
	enum { HOT = 400, CYCLES = 30, COLD = 600 };
	struct bed bed = bed_with_hot_pages(PAGES);
	long faults = page_faults();

	for (int cycle = 0; cycle < CYCLES; cycle++) {
		for (size_t page = 0; page < HOT; page++)
			store(&bed, page, cycle);
		store(&bed, COLD + cycle % 2, cycle);
		CHECK(bed_harvest(&bed, PGC_HARVEST_PAUSE) <= CHUNK + 1);
		CHECK(bed_reported(&bed, bed_page(&bed, HOT - 1)));
		CHECK(bed_reported(&bed, bed_page(&bed, COLD + cycle % 2)));
		barrier_unwatch(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE);
		resume(&bed);
	}
	CHECK(page_faults() - faults < HOT * CYCLES / 4);
}

/* A third of the first chunk in each cycle: dense, whatever costs are measured. */
static void check_dense_chunk(unsigned int flags)
{
	enum { STORES = 200, CYCLES = 100 };
	struct bed bed = bed_with_hot_pages(PAGES);
	unsigned int seed = 1;

	for (int cycle = 0; cycle < CYCLES; cycle++) {
		for (size_t i = 0; i < STORES; i++)
			store(&bed, (size_t)rand_r(&seed) % CHUNK, cycle);

		size_t reported = harvest_and_resume(&bed, flags);

		CHECK(cycle < 3 || reported == CHUNK);
	}
	/* Three cycles, and the samples. */
	CHECK(pgc_barrier_read_counters(bed.barrier).faults < 4 * STORES);

	/* A store is reported in whichever cycle the chunk wakes, and at last alone. */
	for (int cycle = 0, reported = CHUNK; reported > 1; cycle++) {
		CHECK(cycle < 1000);
		store(&bed, cycle % CHUNK, 1);
		reported = (int)bed_harvest(&bed, flags);
		CHECK(bed_reported(&bed, bed_page(&bed, cycle % CHUNK)));
		resume(&bed);
	}
	pgc_barrier_close(bed.barrier);
}

static void scans_a_chunk_whose_stores_are_spread(void)
{
	check_dense_chunk(0);
	check_dense_chunk(PGC_HARVEST_PAUSE);
}

static void keeps_watching_where_stores_stream_through(void)
{
	enum { WRITTEN = 128 };
	struct bed bed = bed_with_hot_pages(PAGES);

	for (size_t first = 0; first + WRITTEN <= PAGES; first += WRITTEN) {
		for (size_t page = first; page < first + WRITTEN; page++)
			store(&bed, page, 2);
		CHECK(harvest_and_resume(&bed, PGC_HARVEST_PAUSE) == WRITTEN);
	}
}

static uint64_t calls_in_a_cycle(struct bed *bed, size_t reported)
{
	uint64_t before = pgc_barrier_read_counters(bed->barrier).kernel_calls;

	CHECK(harvest_and_resume(bed, PGC_HARVEST_PAUSE) == reported);
	return pgc_barrier_read_counters(bed->barrier).kernel_calls - before;
}

static void walks_no_chunk_that_is_scanned_anyway(void)
{
	struct bed bed = bed_with_hot_pages(CHUNK);
	uint64_t calls = 0;

	for (int cycle = 0; cycle < 5; cycle++) {
		for (size_t page = 0; page < CHUNK; page++)
			store(&bed, page, cycle);
		calls = calls_in_a_cycle(&bed, CHUNK);
	}
	CHECK(pgc_barrier_untrack(bed.barrier, bed.words, CHUNK * OS_PAGE_SIZE) == 0);
	CHECK(calls == calls_in_a_cycle(&bed, 0));
}

static void stops_faulting_on_untracked_pages(void)
{
	struct bed bed = bed_armed(name, PAGES);

	CHECK(pgc_barrier_untrack(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE) == 0);
	for (int cycle = 0; cycle < 2; cycle++) {
		long faults = page_faults();

		for (size_t page = 0; page < PAGES; page++)
			store(&bed, page, cycle);
		/* Older kernels make a page writable only at its next write. */
		CHECK(always_faults() || !cycle || page_faults() - faults < 20);
		CHECK(bed_harvest(&bed, 0) == 0);
	}
}

static void counts_the_faults_that_it_causes(void)
{
	struct bed bed = bed_armed(name, PAGES);
	bool traps = strcmp(name, "kmod") != 0 && bed_can(&bed, PGC_BARRIER_SELECTIVE) &&
		     bed_can(&bed, PGC_BARRIER_PLAIN_STORES);
	pgc_barrier_counters before = pgc_barrier_read_counters(bed.barrier);

	for (size_t i = 0; i < 600; i++)
		store(&bed, i % 200 * 5, i);

	size_t reported = bed_harvest(&bed, 0);
	pgc_barrier_counters after = pgc_barrier_read_counters(bed.barrier);

	CHECK(after.faults - before.faults == (traps ? 200 : 0));
	CHECK(after.cards_harvested - before.cards_harvested == reported);
	CHECK(after.harvests == before.harvests + 1 && after.harvest_ns > before.harvest_ns);
}

/* As a collector's stores to the slots that it finds. */
static void costs_nothing_for_stores_in_a_pause(void)
{
	enum { WRITTEN = 50, CYCLES = 6 };
	struct bed bed = bed_armed(name, PAGES);
	/* It takes no faults, and so re-arms at once. */
	bool reports_again = !strcmp(name, "kmod");

	for (size_t cycle = 0; cycle < CYCLES; cycle++) {
		for (size_t i = 0; i < WRITTEN; i++)
			store(&bed, 20 * i + 2 * cycle, 2);
		/* Out of turn, it must forget nothing. */
		CHECK(pgc_barrier_resume(bed.barrier, bed.cards) == 0);
		CHECK(bed_harvest(&bed, PGC_HARVEST_PAUSE) ==
		      (!bed_can(&bed, PGC_BARRIER_SELECTIVE) ? PAGES :
		       reports_again && cycle		     ? 2 * WRITTEN :
							       WRITTEN));

		long faults = page_faults();

		for (size_t i = 0; i < WRITTEN; i++)
			WRITE_ONCE(*bed_page(&bed, 20 * i + 2 * cycle), 3);
		CHECK(page_faults() - faults < WRITTEN / 5);
		resume(&bed);
	}
}

static void keeps_the_kernel_out_unless_it_sees_it(void)
{
	struct bed bed = bed_armed(name, PAGES);
	bool refuses =
		bed_can(&bed, PGC_BARRIER_PLAIN_STORES) && !bed_can(&bed, PGC_BARRIER_SYSTEM_CALLS);
	ssize_t length = read(open("/dev/zero", O_RDONLY), bed_page(&bed, 3), 1);

	CHECK(refuses ? length < 0 && errno == EFAULT : length == 1);
}

static const struct barrier_case cases[] = {
	BARRIER_CASE(stops_faulting_on_hot_pages),
	BARRIER_CASE(remembers_hot_pages_when_a_pause_lifts_the_watch),
	BARRIER_CASE(scans_a_chunk_whose_stores_are_spread),
	BARRIER_CASE(keeps_watching_where_stores_stream_through),
	BARRIER_CASE(walks_no_chunk_that_is_scanned_anyway),
	BARRIER_CASE(stops_faulting_on_untracked_pages),
	BARRIER_CASE(counts_the_faults_that_it_causes),
	BARRIER_CASE(costs_nothing_for_stores_in_a_pause),
	BARRIER_CASE(keeps_the_kernel_out_unless_it_sees_it),
};

static void run_case(const char *barrier, void (*body)(void))
{
	name = barrier;
	contract = (struct contract){ .barrier = barrier, .is_quick = in_guest() };

	struct outcome outcome = run_child(NULL, body);

	if (WIFEXITED(outcome.status) && WEXITSTATUS(outcome.status) == CONTRACT_SKIPPED) {
		print_message("Skipped: %s", outcome.output);
		skip();
	}
	if (outcome.status)
		fail_msg("Status %#x: %s", outcome.status, outcome.output);
}

int main(void)
{
	int failures = 0;

	for (size_t i = 0; pgc_barrier_list(i); i++) {
		failures += run_on_barrier(pgc_barrier_list(i), contract_cases, contract_case_count,
					   run_case);
		failures += run_on_barrier(pgc_barrier_list(i), cases, ARRAY_SIZE(cases), run_case);
	}
	return failures != 0;
}
