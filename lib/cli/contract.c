// SPDX-License-Identifier: MIT
#include "cli/contract.h"

#include <pagegc.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Ends inside a chunk, and inside a word of the bitmap. */
enum { PAGES = 2 * 512 + 77, PAGE_WORDS = OS_PAGE_SIZE / sizeof(uintptr_t) };

struct contract contract;

static _Noreturn void skip_case(const char *reason)
{
	fprintf(stderr, "%s\n", reason);
	_exit(CONTRACT_SKIPPED);
}

#define NEED(bed, capability) \
	(bed_can(bed, capability) ? (void)0 : skip_case("it does not declare " #capability))

void contract_store(const pgc_barrier *barrier, uintptr_t *word, uintptr_t value)
{
	if (pgc_barrier_capabilities(barrier) & PGC_BARRIER_PLAIN_STORES)
		WRITE_ONCE(*word, value);
	else
		pgc_copy_and_mark(word, &value, 1);
}

static void store(struct bed *bed, size_t page, uintptr_t value)
{
	contract_store(bed->barrier, bed_page(bed, page), value);
}

static void reports_exactly_what_was_written(void)
{
	struct bed bed = bed_armed(contract.barrier, PAGES);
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
	struct bed bed = bed_open(contract.barrier, PAGES);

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
	struct bed bed = bed_open(contract.barrier, PAGES);
	unsigned int shift = pgc_barrier_card_shift(bed.barrier);

	os_prefer_huge_pages(bed.words, PAGES * OS_PAGE_SIZE);
	srandom(1);
	for (int step = 0; step < (contract.is_quick ? 1500 : 40000); step++) {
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
			shadow.words[word] = step + 1;
			contract_store(bed.barrier, &bed.words[word], step + 1);
			if (shadow.tracked[word / PAGE_WORDS])
				bitmap_set(shadow.owed, word * sizeof(uintptr_t) >> shift);
		}
	}
	CHECK(memcmp(bed.words, shadow.words, sizeof(shadow.words)) == 0);
	CHECK(!pgc_barrier_read_counters(bed.barrier).blind_harvests);
}

static void sees_writes_by_the_kernel(void)
{
	struct bed bed = bed_armed(contract.barrier, PAGES);
	uintptr_t value = 42;
	struct iovec from = { &value, sizeof(value) }, to = { bed_page(&bed, 9), sizeof(value) };
	int ends[2];

	NEED(&bed, PGC_BARRIER_SYSTEM_CALLS);
	CHECK(pipe(ends) == 0 && write(ends[1], &value, sizeof(value)) == sizeof(value));
	CHECK(read(ends[0], bed_page(&bed, 3), sizeof(value)) == sizeof(value));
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

static void check_writers(bool races)
{
	uintptr_t seen[RACED_PAGES] = { 0 };
	pthread_t threads[WRITERS];

	raced = bed_armed(contract.barrier, RACED_PAGES);
	if (races)
		NEED(&raced, PGC_BARRIER_CONCURRENT);
	for (uintptr_t round = 1; round <= (!races ? 2 : contract.is_quick ? 10 : 60); round++) {
		writers_done = 0;
		for (uintptr_t i = 0; i < WRITERS; i++)
			CHECK(!pthread_create(&threads[i], NULL, write_every_page,
					      (void *)(round * WRITERS + i)));
		for (bool last = false; !last; sched_yield()) {
			last = load_acquire(writers_done) == WRITERS;
			if (!last && !races)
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

static void sees_the_stores_of_other_threads(void)
{
	check_writers(false);
}

static void loses_nothing_to_racing_writers(void)
{
	check_writers(true);
}

static void reports_more_runs_than_a_buffer_holds(void)
{
	size_t pages = 4200;
	struct bed bed = bed_armed(contract.barrier, pages);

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
	struct bed bed = bed_armed(contract.barrier, PAGES);
	int status;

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
	CHECK(child > 0 && waitpid(child, &status, 0) == child && !status);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 1)) && bed_reported(&bed, bed_page(&bed, 3)));
	CHECK(*bed_page(&bed, 1) == 11 && *bed_page(&bed, 2) == 1);
	expect_working(&bed, 5);
	pgc_barrier_close(bed.barrier);
}

static void gives_each_side_of_a_fork_its_own(void)
{
	check_fork(true);
	check_fork(false);
}

static void survives_the_closing_of_its_descriptors(void)
{
	struct bed bed = bed_armed(contract.barrier, PAGES);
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
	raced = bed_armed(contract.barrier, PAGES);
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
	struct bed beds[2] = { bed_armed(contract.barrier, 64) };
	pgc_barrier *second =
		pgc_barrier_open(contract.barrier, os_map(OS_PAGE_SIZE), OS_PAGE_SIZE);

	if (!second && errno == EBUSY)
		skip_case(pgc_error());
	pgc_barrier_close(second);
	beds[1] = bed_armed(contract.barrier, 64);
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
	struct bed bed = bed_open(contract.barrier, pages);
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

static void passes_its_audit(void)
{
	setenv("PAGEGC_OPTIONS", "audit=1", 1);

	struct bed bed = bed_armed(contract.barrier, 64);

	for (size_t page = 0; page < 64; page += 3) {
		store(&bed, page, (uintptr_t)bed.words);
		CHECK(!pgc_barrier_release(bed.barrier, bed_page(&bed, page / 2), OS_PAGE_SIZE));
		bed_harvest(&bed, 0);
	}
	CHECK(lseek(STDERR_FILENO, 0, SEEK_CUR) == 0);
}

static void store_in_handler(int number)
{
	CHECK(READ_ONCE(*bed_page(&raced, 1)) == 1);
	store(&raced, 2, number);
}

/* A handler starts with other registers than the code that it interrupts. */
static void sees_stores_in_a_signal_handler(void)
{
	raced = bed_armed(contract.barrier, PAGES);
	CHECK(!sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = store_in_handler }, NULL));
	CHECK(!raise(SIGUSR1));
	bed_harvest(&raced, 0);
	CHECK(*bed_page(&raced, 2) == SIGUSR1 && bed_reported(&raced, bed_page(&raced, 2)));
}

static char *forbidden;
static volatile sig_atomic_t programs_faults;

static void allow_forbidden(int number)
{
	(void)number;
	programs_faults++;
	CHECK(mprotect(forbidden, OS_PAGE_SIZE, PROT_WRITE) == 0);
}

static void leaves_the_program_its_own_faults(void)
{
	forbidden = os_map(OS_PAGE_SIZE);
	CHECK(mprotect(forbidden, OS_PAGE_SIZE, PROT_NONE) == 0);
	CHECK(!sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = allow_forbidden }, NULL));

	struct bed bed = bed_armed(contract.barrier, PAGES);

	WRITE_ONCE(*forbidden, 1);
	expect_working(&bed, 2);
	CHECK(programs_faults == 1);
}

const struct barrier_case contract_cases[] = {
	BARRIER_CASE(reports_exactly_what_was_written),
	BARRIER_CASE(sees_pages_never_touched_and_pages_reused),
	BARRIER_CASE(agrees_with_a_shadow_log),
	BARRIER_CASE(sees_writes_by_the_kernel),
	BARRIER_CASE(sees_the_stores_of_other_threads),
	BARRIER_CASE(loses_nothing_to_racing_writers),
	BARRIER_CASE(reports_more_runs_than_a_buffer_holds),
	BARRIER_CASE(gives_each_side_of_a_fork_its_own),
	BARRIER_CASE(survives_the_closing_of_its_descriptors),
	BARRIER_CASE(outlives_the_thread_that_opened_it),
	BARRIER_CASE(shares_a_process_with_another),
	BARRIER_CASE(costs_only_what_is_tracked),
	BARRIER_CASE(passes_its_audit),
	BARRIER_CASE(sees_stores_in_a_signal_handler),
	BARRIER_CASE(leaves_the_program_its_own_faults),
};
const size_t contract_case_count = ARRAY_SIZE(contract_cases);
