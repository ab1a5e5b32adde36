// SPDX-License-Identifier: MIT
#include "support/cards.h"

#include "barrier/barrier.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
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

bool have_barrier(const char *name)
{
	void *page = os_map(OS_PAGE_SIZE);
	pgc_barrier *barrier = pgc_barrier_open(name, page, OS_PAGE_SIZE);

	pgc_barrier_close(barrier);
	os_unmap(page, OS_PAGE_SIZE);
	return barrier != NULL;
}

/* These ask nothing special of a kernel, so the guests are spared them. */
static bool belongs_on_the_host(const char *name)
{
	return !strcmp(name, "none") || !strcmp(name, "mprotect") || !strcmp(name, "software");
}

static bool runs_here(const char *name)
{
	if (!in_guest() || !belongs_on_the_host(name))
		return have_barrier(name);
	fail(ENOTSUP, "barrier %s is tested on the host", name);
	return false;
}

void need_barrier(const char *name)
{
	const char *guest = getenv("PAGEGC_GUEST");

	if (runs_here(name))
		return;
	if (belongs_on_the_host(name) ? !guest : guest && !strcmp(guest, "6.12"))
		fail_msg("This is where the back end must run, but %s", last_failure());
	print_message("Skipped: %s\n", last_failure());
	skip();
}

struct trial {
	char title[96];
	const char *barrier;
	void (*body)(void);
	void (*run)(const char *name, void (*body)(void));
};

static void run_trial(void **state)
{
	const struct trial *trial = *state;

	trial->run(trial->barrier, trial->body);
}

static void report_absence(void **state)
{
	need_barrier(*state);
	fail_msg("The barrier was missing a moment ago");
}

int run_on_barrier(const char *name, const struct barrier_case *cases, size_t count,
		   void (*run)(const char *name, void (*body)(void)))
{
	const struct CMUnitTest absent[] = {
		{ .name = name, .test_func = report_absence, .initial_state = (void *)name }
	};
	struct CMUnitTest tests[count];
	struct trial trials[count];

	if (!runs_here(name))
		return run_suite(absent);
	for (size_t i = 0; i < count; i++) {
		trials[i] = (struct trial){ .barrier = name, .body = cases[i].body, .run = run };
		snprintf(trials[i].title, sizeof(trials[i].title), "%s: %s", name, cases[i].title);
		tests[i] = (struct CMUnitTest){ .name = trials[i].title,
						.test_func = run_trial,
						.initial_state = &trials[i] };
	}
	return run_suite(tests);
}

long page_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}
