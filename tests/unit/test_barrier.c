// SPDX-License-Identifier: MIT
/* The contract of <pagegc/barrier.h>: every case runs on every back end of the table. */
#define PGC_SOFTWARE_CARDS
#include <pagegc.h>

#include "barrier/barrier.h"
#include "support/cards.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* Ends inside a chunk, and inside a word of the bitmap. */
enum { PAGES = 2 * 512 + 77, PAGE_WORDS = OS_PAGE_SIZE / sizeof(uintptr_t) };

static const char *name;

static void store(struct bed *bed, size_t page, uintptr_t value)
{
	PGC_STORE(*bed_page(bed, page), value);
}

static void reports_exactly_what_was_written(void)
{
	struct bed bed = bed_armed(name, PAGES);
	const size_t written[] = { 0, 63, 64, 511, 512, PAGES - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(written); i++)
		store(&bed, written[i], 7);
	CHECK(READ_ONCE(*bed_page(&bed, 100)) == 1);
	CHECK(bed_harvest(&bed, PGC_HARVEST_REARM) ==
	      (bed_can(&bed, PGC_BARRIER_SELECTIVE) ? ARRAY_SIZE(written) : PAGES));
	for (size_t i = 0; i < ARRAY_SIZE(written); i++)
		CHECK(bed_reported(&bed, bed_page(&bed, written[i])));
	CHECK(bed_harvest(&bed, 0) == (bed_can(&bed, PGC_BARRIER_SELECTIVE) ? 0 : PAGES));
	CHECK(!pgc_barrier_read_counters(bed.barrier).blind_harvests);
}

static void sees_pages_never_touched_and_pages_reused(void)
{
	struct bed bed = bed_open(name, PAGES);

	os_prefer_huge_pages(bed.words, PAGES * OS_PAGE_SIZE);
	CHECK(pgc_barrier_track(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE) == 0);
	for (int round = 0; round < 4; round++) {
		if (round != 3)
			bed_harvest(&bed, PGC_HARVEST_REARM);
		CHECK(READ_ONCE(*bed_page(&bed, 600)) == 0);
		if (round == 1)
			bed_harvest(&bed, PGC_HARVEST_REARM);
		store(&bed, 5, 1);
		store(&bed, 600, 1);
		bed_harvest(&bed, PGC_HARVEST_REARM);
		CHECK(bed_reported(&bed, bed_page(&bed, 5)) &&
		      bed_reported(&bed, bed_page(&bed, 600)));
		CHECK(pgc_barrier_release(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE) == 0);
	}
}

struct shadow {
	uintptr_t words[PAGES * PAGE_WORDS];
	bool tracked[PAGES];
	uint64_t owed[PAGES]; /* cards that the next harvest must report */
};

static void check_harvest(struct bed *bed, struct shadow *shadow, unsigned int flags)
{
	size_t per_page = OS_PAGE_SIZE >> pgc_barrier_card_shift(bed->barrier);
	size_t preset = random() % (PAGES * per_page);

	memset(bed->cards, 0, bed->cards_size);
	bitmap_set(bed->cards, preset);
	CHECK(pgc_barrier_harvest(bed->barrier, bed->cards, flags) == 0);
	CHECK(bitmap_test(bed->cards, preset));
	for_each_set_bit(card, shadow->owed, 0, PAGES * per_page)
		CHECK(bitmap_test(bed->cards, card));
	for_each_set_bit(card, bed->cards, 0, bed->cards_size * 8)
		CHECK(card == preset ||
		      (card / per_page < PAGES && shadow->tracked[card / per_page]));
	memset(shadow->owed, 0, sizeof(shadow->owed));
}

static void change_pages(struct bed *bed, struct shadow *shadow, long action)
{
	size_t per_page = OS_PAGE_SIZE >> pgc_barrier_card_shift(bed->barrier);
	size_t first = random() % PAGES;
	size_t count = min_size(random() % (random() % 4 ? 40 : PAGES), PAGES - first);
	void *start = bed_page(bed, first);

	if (action == 0) {
		CHECK(pgc_barrier_release(bed->barrier, start, count * OS_PAGE_SIZE) == 0);
		memset(&shadow->words[first * PAGE_WORDS], 0, count * OS_PAGE_SIZE);
	} else {
		CHECK((action == 1 ? pgc_barrier_untrack : pgc_barrier_track)(
			      bed->barrier, start, count * OS_PAGE_SIZE) == 0);
		memset(&shadow->tracked[first], action != 1, count);
	}
	if (action <= 1)
		bitmap_clear_range(shadow->owed, first * per_page, (first + count) * per_page);
}

static void pause_and_resume(struct bed *bed, struct shadow *shadow)
{
	size_t word = random() % (PAGES * PAGE_WORDS);

	check_harvest(bed, shadow, PGC_HARVEST_PAUSE);
	shadow->words[word] = ++bed->words[word];
	if (random() % 2)
		change_pages(bed, shadow, random() % 4);
	if (random() % 2)
		memset(bed->cards, 0, bed->cards_size);
	/* Leaving it out must be safe, if the next harvest comes first. */
	if (random() % 8)
		CHECK(pgc_barrier_resume(bed->barrier, bed->cards) == 0);
}

static void agrees_with_a_shadow_log(void)
{
	static struct shadow shadow;
	struct bed bed = bed_open(name, PAGES);
	unsigned int shift = pgc_barrier_card_shift(bed.barrier);

	os_prefer_huge_pages(bed.words, PAGES * OS_PAGE_SIZE);
	srandom(1);
	for (int step = 0; step < (in_guest() ? 1500 : 40000); step++) {
		long action = random() % 64;
		/* Half of the writes go to a few pages, so that these become hot. */
		size_t word = random() % ((action % 2 ? 8 : PAGES) * PAGE_WORDS);

		if (action < 4) {
			change_pages(&bed, &shadow, action);
		} else if (action < 7) {
			check_harvest(&bed, &shadow, random() % 8 ? 0 : PGC_HARVEST_REARM);
		} else if (action == 7) {
			pause_and_resume(&bed, &shadow);
		} else {
			CHECK(bed.words[word] == shadow.words[word]);
			shadow.words[word] = PGC_STORE(bed.words[word], step + 1);
			if (shadow.tracked[word / PAGE_WORDS])
				bitmap_set(shadow.owed, word * sizeof(uintptr_t) >> shift);
		}
	}
	CHECK(memcmp(bed.words, shadow.words, sizeof(shadow.words)) == 0);
	CHECK(!pgc_barrier_read_counters(bed.barrier).blind_harvests);
}

static void sees_writes_by_the_kernel_if_it_says_so(void)
{
	struct bed bed = bed_armed(name, PAGES);
	uintptr_t value = 42;
	struct iovec from = { &value, sizeof(value) }, to = { bed_page(&bed, 9), sizeof(value) };
	int ends[2];

	CHECK(pipe(ends) == 0 && write(ends[1], &value, sizeof(value)) == sizeof(value));

	ssize_t length = read(ends[0], bed_page(&bed, 3), sizeof(value));

	if (!bed_can(&bed, PGC_BARRIER_SYSTEM_CALLS)) {
		CHECK(bed_can(&bed, PGC_BARRIER_PLAIN_STORES) ? length < 0 && errno == EFAULT :
								length > 0);
		return;
	}
	/* This one writes through the kernel's own mapping of the page. */
	CHECK(process_vm_writev(getpid(), &from, 1, &to, 1, 0) == sizeof(value));
	bed_harvest(&bed, 0);
	CHECK(*bed_page(&bed, 3) == value && bed_reported(&bed, bed_page(&bed, 3)));
	CHECK(*bed_page(&bed, 9) == value && bed_reported(&bed, bed_page(&bed, 9)));
}

enum { WRITERS = 2, RACED_PAGES = 256 };

static struct bed raced;
static unsigned int writers_done;

/* One write to each card a round, so that no later write makes up for a lost one. */
static void *write_every_page(void *value)
{
	size_t half = (uintptr_t)value % WRITERS;

	for (size_t page = half; page < RACED_PAGES; page += WRITERS) {
		store(&raced, page, (uintptr_t)value);
		for (uint64_t until = os_now_ns() + 2000; os_now_ns() < until;)
			;
	}
	__atomic_fetch_add(&writers_done, 1, __ATOMIC_RELEASE);
	return NULL;
}

static void loses_nothing_to_racing_writers(void)
{
	uintptr_t seen[RACED_PAGES] = { 0 };
	pthread_t threads[WRITERS];

	raced = bed_armed(name, RACED_PAGES);
	for (uintptr_t round = 1; round <= (in_guest() ? 10 : 60); round++) {
		writers_done = 0;
		for (uintptr_t i = 0; i < WRITERS; i++)
			CHECK(!pthread_create(&threads[i], NULL, write_every_page,
					      (void *)(round * WRITERS + i)));
		for (bool last = false; !last; sched_yield()) {
			last = load_acquire(writers_done) == WRITERS;
			if (!last && !bed_can(&raced, PGC_BARRIER_CONCURRENT))
				continue;
			bed_harvest(&raced, round % 4 ? PGC_HARVEST_REARM : 0);
			for (size_t page = 0; page < RACED_PAGES; page++)
				if (bed_reported(&raced, bed_page(&raced, page)))
					seen[page] = READ_ONCE(*bed_page(&raced, page));
		}
		for (size_t i = 0; i < WRITERS; i++)
			pthread_join(threads[i], NULL);
		for (size_t page = 0; page < RACED_PAGES; page++)
			CHECK(seen[page] == round * WRITERS + page % WRITERS);
	}
}

static void reports_more_runs_than_a_buffer_holds(void)
{
	size_t pages = 4200;
	struct bed bed = bed_armed(name, pages);

	for (size_t page = 0; page < pages; page += 2)
		store(&bed, page, 2);
	CHECK(bed_harvest(&bed, 0) == (bed_can(&bed, PGC_BARRIER_SELECTIVE) ? pages / 2 : pages));
	for (size_t page = 0; page < pages; page += 2)
		CHECK(bed_reported(&bed, bed_page(&bed, page)));
}

static void expect_working(struct bed *bed, size_t page)
{
	bed_harvest(bed, PGC_HARVEST_REARM);
	store(bed, page, 9);
	CHECK(bed_harvest(bed, PGC_HARVEST_REARM) ==
	      (bed_can(bed, PGC_BARRIER_SELECTIVE) ? 1 : PAGES));
	CHECK(bed_reported(bed, bed_page(bed, page)));
}

static void check_fork(bool announced)
{
	struct bed bed = bed_armed(name, PAGES);

	store(&bed, 1, 11);
	pid_t child = bed_fork(&bed, announced);

	if (!child) {
		store(&bed, 2, 22);
		CHECK(bed_harvest(&bed, 0) >= PAGES || !announced);
		CHECK(bed_reported(&bed, bed_page(&bed, 1)) &&
		      bed_reported(&bed, bed_page(&bed, 2)));
		CHECK(*bed_page(&bed, 1) == 11 && *bed_page(&bed, 3) == 1);
		expect_working(&bed, 4);
		CHECK(pgc_barrier_release(bed.barrier, bed.words, 8 * OS_PAGE_SIZE) == 0);
		pgc_barrier_close(bed.barrier);
		_exit(0);
	}
	store(&bed, 3, 33);
	await_child(child);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 1)) && bed_reported(&bed, bed_page(&bed, 3)));
	CHECK(*bed_page(&bed, 1) == 11 && *bed_page(&bed, 2) == 1);
	expect_working(&bed, 5);
}

static void gives_each_side_of_a_fork_its_own(void)
{
	check_fork(true);
	check_fork(false);
}

static void survives_the_closing_of_its_descriptors(void)
{
	struct bed bed = bed_armed(name, PAGES);
	struct stat status;

	store(&bed, 1, 11);
	closefrom(3);
	for (int number = 3; number < 16; number++)
		CHECK(memfd_create("the program's", 0) == number);
	store(&bed, 2, 22);
	CHECK(pgc_barrier_release(bed.barrier, bed_page(&bed, 7), OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 1)) && bed_reported(&bed, bed_page(&bed, 2)));
	CHECK(*bed_page(&bed, 1) == 11 && *bed_page(&bed, 7) == 0);
	expect_working(&bed, 2);
	pgc_barrier_close(bed.barrier);
	for (int number = 3; number < 16; number++)
		CHECK(fstat(number, &status) == 0 && status.st_size == 0);
}

static void *open_raced(void *unused)
{
	raced = bed_armed(name, PAGES);
	return unused;
}

static void outlives_the_thread_that_opened_it(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, open_raced, NULL) && !pthread_join(thread, NULL));
	expect_working(&raced, 2);
	CHECK(!pgc_barrier_read_counters(raced.barrier).blind_harvests);
}

static void shares_a_process_with_another(void)
{
	struct bed beds[] = { bed_armed(name, 64), bed_armed(name, 64) };

	for (size_t page = 0; page < 8; page++) {
		for (size_t i = 0; i < ARRAY_SIZE(beds); i++)
			store(&beds[i], page, 5);
		for (size_t i = 0; i < ARRAY_SIZE(beds); i++) {
			bed_harvest(&beds[i], 0);
			CHECK(bed_reported(&beds[i], bed_page(&beds[i], page)));
		}
	}
	pgc_barrier_close(beds[0].barrier);
	memset(beds[0].words, 1, 64 * OS_PAGE_SIZE);
	store(&beds[1], 60, 5);
	bed_harvest(&beds[1], 0);
	CHECK(bed_reported(&beds[1], bed_page(&beds[1], 60)));
}

static void costs_only_what_is_tracked(void)
{
	size_t pages = 16 * TIB / OS_PAGE_SIZE;
	long faults = page_faults();
	struct bed bed = bed_open(name, pages);
	const size_t places[] = { 0, pages / 2, pages - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		CHECK(!pgc_barrier_track(bed.barrier, bed_page(&bed, places[i]), OS_PAGE_SIZE));
		store(&bed, places[i], 1);
	}
	CHECK(pgc_barrier_harvest(bed.barrier, bed.cards, 0) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		CHECK(bed_reported(&bed, bed_page(&bed, places[i])));
	CHECK(pgc_barrier_untrack(bed.barrier, bed.words, pages * OS_PAGE_SIZE) == 0);
	CHECK(!pgc_barrier_read_counters(bed.barrier).blind_harvests);
	pgc_barrier_close(bed.barrier);
	CHECK(page_faults() - faults < 400);
}

/* Its bits are cleared for the whole process or not at all. */
static bool always_faults(void)
{
	return !strcmp(name, "softdirty");
}

static size_t harvest_and_resume(struct bed *bed, unsigned int flags)
{
	size_t reported = bed_harvest(bed, flags);

	memset(bed->cards, 0, bed->cards_size);
	CHECK(pgc_barrier_resume(bed->barrier, bed->cards) == 0);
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
	struct bed bed = bed_armed(name, PAGES);
	long faults = page_faults();

	for (int cycle = 0; cycle < CYCLES && barrier_fault_cost(bed.barrier); cycle++) {
		for (size_t page = 0; page < HOT; page++)
			store(&bed, page, cycle);
		store(&bed, COLD + cycle % 2, cycle);
		CHECK(bed_harvest(&bed, PGC_HARVEST_PAUSE) <= 512 + 1);
		CHECK(bed_reported(&bed, bed_page(&bed, HOT - 1)));
		CHECK(bed_reported(&bed, bed_page(&bed, COLD + cycle % 2)));
		barrier_unwatch(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE);
		memset(bed.cards, 0, bed.cards_size);
		CHECK(pgc_barrier_resume(bed.barrier, bed.cards) == 0);
	}
	CHECK(page_faults() - faults < HOT * CYCLES / 4);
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
		memset(bed.cards, 0, bed.cards_size);
		CHECK(pgc_barrier_resume(bed.barrier, bed.cards) == 0);
	}
}

static void passes_its_audit(void)
{
	setenv("PAGEGC_OPTIONS", "audit=1", 1);

	struct bed bed = bed_armed(name, 64);

	for (size_t page = 0; page < 64; page += 3) {
		store(&bed, page, (uintptr_t)bed.words);
		CHECK(!pgc_barrier_release(bed.barrier, bed_page(&bed, page / 2), OS_PAGE_SIZE));
		bed_harvest(&bed, 0);
	}
	CHECK(lseek(STDERR_FILENO, 0, SEEK_CUR) == 0);
}

static const struct barrier_case cases[] = {
	BARRIER_CASE(reports_exactly_what_was_written),
	BARRIER_CASE(sees_pages_never_touched_and_pages_reused),
	BARRIER_CASE(agrees_with_a_shadow_log),
	BARRIER_CASE(sees_writes_by_the_kernel_if_it_says_so),
	BARRIER_CASE(loses_nothing_to_racing_writers),
	BARRIER_CASE(reports_more_runs_than_a_buffer_holds),
	BARRIER_CASE(gives_each_side_of_a_fork_its_own),
	BARRIER_CASE(survives_the_closing_of_its_descriptors),
	BARRIER_CASE(outlives_the_thread_that_opened_it),
	BARRIER_CASE(shares_a_process_with_another),
	BARRIER_CASE(costs_only_what_is_tracked),
	BARRIER_CASE(stops_faulting_on_hot_pages),
	BARRIER_CASE(remembers_hot_pages_when_a_pause_lifts_the_watch),
	BARRIER_CASE(stops_faulting_on_untracked_pages),
	BARRIER_CASE(counts_the_faults_that_it_causes),
	BARRIER_CASE(costs_nothing_for_stores_in_a_pause),
	BARRIER_CASE(passes_its_audit),
};

static void run_case(const char *barrier, void (*body)(void))
{
	name = barrier;
	expect_success(NULL, body);
}

int main(void)
{
	int failures = 0;

	for (size_t i = 0; pgc_barrier_list(i); i++)
		failures += run_on_barrier(pgc_barrier_list(i), cases, ARRAY_SIZE(cases), run_case);
	return failures != 0;
}
