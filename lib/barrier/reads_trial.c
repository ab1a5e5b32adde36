// SPDX-License-Identifier: MIT
/* The experiment that a read barrier must pass before it is trusted: one round, with a waiter. */
#include "barrier/core.h"
#include "os/spawn.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { TOUCHED, WRITTEN, FRESH };
enum { BEFORE = 1, REPAIRED, LAST_BYTE = OS_PAGE_SIZE - 1 };

#define PATIENCE_NS (30 * NS_PER_SECOND)

struct trial {
	pgc_barrier *barrier;
	volatile char (*pages)[OS_PAGE_SIZE];
	char seen;
	bool done;
};

static void *touch(void *argument)
{
	struct trial *trial = argument;
	volatile char *page = trial->pages[TOUCHED];

	if (!(trial->barrier->capabilities & PGC_BARRIER_READS_IN_SYSTEM_CALLS) ||
	    syscall(SYS_uname, page) == 0)
		trial->seen = page[LAST_BYTE];
	store_release(trial->done, true);
	return NULL;
}

static bool is_awaited(struct trial *trial)
{
	uint64_t deadline = os_now_ns() + PATIENCE_NS;

	for (unsigned int steps = 0; !load_acquire(trial->done) && os_now_ns() < deadline;
	     os_spin(&steps))
		if (pgc_barrier_awaited(trial->barrier) == trial->pages[TOUCHED])
			return true;
	return false;
}

static int serve_round(struct trial *trial)
{
	char *view = pgc_barrier_view(trial->barrier, (void *)&trial->pages[TOUCHED][LAST_BYTE]);
	pthread_t toucher;

	if (*view != BEFORE)
		return fail(ENOTSUP, "the view did not show a revoked page");
	errno = os_spawn(&toucher, touch, trial, OS_SMALL_STACK);
	if (errno)
		return barrier_refused("pthread_create");

	bool awaited = is_awaited(trial);

	*view = REPAIRED;
	reads_end_round(trial->barrier);
	os_join(toucher);
	if (!awaited || trial->seen != REPAIRED)
		return fail(ENOTSUP, "a thread did not wait for a revoked page");
	return 0;
}

int reads_try_round(pgc_barrier *barrier)
{
	struct trial trial = { .barrier = barrier, .pages = (void *)barrier->range.start };
	uint64_t cards[TRIAL_PAGES] = { 0 };
	void *list[TRIAL_PAGES];

	barrier->on_trial = true;
	if (reads_open(barrier) || CALL_IF_ANY(barrier, reads->start_thread))
		return -1;
	for (size_t i = 0; i < TRIAL_PAGES; i++)
		list[i] = (void *)trial.pages[i];
	trial.pages[TOUCHED][LAST_BYTE] = BEFORE;
	pgc_barrier_track(barrier, list[0], TRIAL_PAGES * OS_PAGE_SIZE);
	pgc_barrier_harvest(barrier, cards, PGC_HARVEST_REARM);
	trial.pages[WRITTEN][0] = BEFORE;
	if (pgc_barrier_revoke(barrier, list, TRIAL_PAGES) != TRIAL_PAGES)
		return fail(ENOTSUP, "the kernel refused to revoke a page");
	if (serve_round(&trial))
		return -1;
	cards[0] = 0;
	pgc_barrier_harvest(barrier, cards, PGC_HARVEST_REARM);
	if (trial.pages[WRITTEN][0] != BEFORE || trial.pages[FRESH][0] ||
	    !bitmap_test(cards, barrier_card(barrier, (uintptr_t)list[WRITTEN])))
		return fail(ENOTSUP, "a restored page lost its contents or its card");
	return 0;
}
