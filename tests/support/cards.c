// SPDX-License-Identifier: MIT
#include "support/cards.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

bool takes_long_runs(const char *name)
{
	if (in_guest() ? !belongs_on_the_host(name) && strcmp(name, "uffd") != 0 :
			 have_barrier(name))
		return true;
	print_message("barrier=%s is skipped here, and runs on another kernel\n", name);
	return false;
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
