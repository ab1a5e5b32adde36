// SPDX-License-Identifier: MIT
/* The table of back ends, and the experiment that each must pass before it is trusted. */
#include "barrier/barrier.h"
#include "barrier/core.h"
#include "base/options.h"
#include "event/event.h"
#include "os/peek.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* "auto" tries them in this order, and stops at `none`. */
static const struct pgc_backend *const backends[] = {
	&kmod_backend,	  &uffd_backend,     &softdirty_backend, &none_backend,
	&kmod_wp_backend, &mprotect_backend, &software_backend,
};

#define MAX_RANGE (64 * TIB)

/* The experiment's pages. */
enum { LEFT_ALONE, STORED_TO, FILLED_BY_KERNEL, FIRST_TOUCHED };

const char *pgc_barrier_list(size_t index)
{
	return index < ARRAY_SIZE(backends) ? backends[index]->name : NULL;
}

/* Some kernels accept every call of a feature that they lack, and then report nothing. */
static int try_writes(pgc_barrier *barrier)
{
	volatile char(*pages)[OS_PAGE_SIZE] = (void *)barrier->range.start;
	uint64_t cards[TRIAL_PAGES] = { 0 };
	uint64_t written = bit_mask(STORED_TO) | bit_mask(FIRST_TOUCHED);

	pages[LEFT_ALONE][0] = pages[STORED_TO][0] = pages[FILLED_BY_KERNEL][0] = 1;
	pgc_barrier_track(barrier, (void *)pages, TRIAL_PAGES * OS_PAGE_SIZE);
	pgc_barrier_harvest(barrier, cards, PGC_HARVEST_REARM);
	pages[STORED_TO][0] = pages[FIRST_TOUCHED][0] = 2;
	if (barrier->capabilities & PGC_BARRIER_SYSTEM_CALLS) {
		if (syscall(SYS_uname, pages[FILLED_BY_KERNEL]) != 0)
			return fail(ENOTSUP, "a system call could not write to a tracked page");
		written |= bit_mask(FILLED_BY_KERNEL);
	}
	cards[0] = 0;
	pgc_barrier_harvest(barrier, cards, PGC_HARVEST_REARM);
	if (barrier->counters.blind_harvests)
		return fail(ENOTSUP, "%s", last_failure());
	if (written & ~cards[0])
		return fail(ENOTSUP, "a written page was reported as clean");
	if (bitmap_test(cards, LEFT_ALONE))
		return fail(ENOTSUP, "a clean page was reported as written");
	return 0;
}

static int experiment(const struct pgc_backend *backend, int (*trial)(pgc_barrier *barrier),
		      double *fault_ns)
{
	size_t size = TRIAL_PAGES * OS_PAGE_SIZE;
	void *pages = os_map(size);

	if (!pages)
		return fail(ENOMEM, "no memory for the experiment");

	struct range range = { (uintptr_t)pages, (uintptr_t)pages + size };
	pgc_barrier *barrier = barrier_create(backend, range, NULL);
	int result = barrier ? trial(barrier) : -1;
	KEEP_ERRNO;

	if (!result && fault_ns && backend->fault_cost)
		*fault_ns = costs_time_faults(barrier);
	pgc_barrier_close(barrier);
	os_unmap(pages, size);
	return result;
}

int barrier_experiment(const struct pgc_backend *backend, int (*trial)(pgc_barrier *barrier))
{
	return experiment(backend, trial, NULL);
}

static pgc_barrier *open_backend(const struct pgc_backend *backend, struct range range,
				 struct reservation *memory)
{
	const unsigned int relies_on_kernel = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES;
	double fault_ns = 0;

	if ((backend->capabilities & relies_on_kernel) == relies_on_kernel &&
	    experiment(backend, try_writes, &fault_ns))
		return NULL;

	pgc_barrier *barrier = barrier_create(backend, range, memory);

	if (barrier)
		barrier->costs.fault_ns = fault_ns;
	return barrier;
}

static bool is_named(const char *text, const char *name)
{
	size_t length = strlen(name);

	text += strspn(text, " \t");
	return !strncasecmp(text, name, length) && !text[length + strspn(text + length, " \t\n")];
}

static pgc_barrier *open_plugin(const char *path, struct range range, struct reservation *memory)
{
	const struct pgc_backend *backend = plugin_load(path);

	if (!backend)
		return NULL;
	fail(ENOTSUP, "its open failed, and gave no reason");

	pgc_barrier *barrier = open_backend(backend, range, memory);

	if (!barrier)
		fail(errno, "barrier %s is not available: %s", backend->name, last_failure());
	return barrier;
}

static pgc_barrier *open_named(const char *name, struct range range, struct reservation *memory)
{
	char reasons[sizeof(((pgc_barrier *)NULL)->passed_over)] = "";
	bool is_auto = is_named(name, "auto");

	if (plugin_path(name))
		return open_plugin(plugin_path(name), range, memory);
	for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
		const struct pgc_backend *backend = backends[i];
		size_t length = strlen(reasons);

		if (!is_auto && !is_named(name, backend->name))
			continue;

		pgc_barrier *barrier = open_backend(backend, range, memory);

		if (barrier)
			memcpy(barrier->passed_over, reasons, length + 1);
		else if (!is_auto)
			fail(errno, "barrier %s is not available: %s", backend->name,
			     last_failure());
		if (barrier || !is_auto || backend == &none_backend)
			return barrier;
		snprintf(reasons + length, sizeof(reasons) - length, "%s: %.300s\n", backend->name,
			 last_failure());
		event_note("gc,init", "Barrier %s passed over: %s", backend->name, last_failure());
	}
	fail(EINVAL, "there is no barrier \"%.80s\"; choose from auto", name);
	for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
		fail(EINVAL, "%s, %s", last_failure(), backends[i]->name);
	return NULL;
}

pgc_barrier *barrier_open(const char *name, struct range range, struct reservation *memory)
{
	uint64_t started = os_now_ns();
	pgc_barrier *barrier = open_named(name ? name : "auto", range, memory);
	struct options asked = options;

	if (!barrier)
		return NULL;
	/* A program with a range of its own may never call pgc_init, which sets the defaults. */
	asked.hot_pages |= !*asked.collector;
	if (options_parse(&asked, secure_getenv("PAGEGC_OPTIONS")) ||
	    (asked.audit && audit_open(barrier))) {
		pgc_barrier_close(barrier);
		return NULL;
	}
	barrier->is_plain = !asked.hot_pages;
	event_note("gc,init", "Barrier %s opened in %uus, with cards of %u bytes",
		   barrier->backend->name, (unsigned int)((os_now_ns() - started) / NS_PER_US),
		   1U << barrier->card_shift);
	return barrier;
}

pgc_barrier *pgc_barrier_open(const char *name, void *start, size_t size)
{
	struct range range = { (uintptr_t)start, (uintptr_t)start + size };

	if (!start || !size || (range.start | size) % OS_PAGE_SIZE || size > MAX_RANGE ||
	    range.end < range.start) {
		fail(EINVAL, "a barrier needs whole pages, 64 TiB at most, not %zu bytes at %p",
		     size, start);
		return NULL;
	}
	/* Any other error is a sandbox's, and says nothing of the range. */
	if (!os_is_mapped(range) && errno == ENOMEM) {
		fail(EINVAL, "%zu bytes at %p are not all mapped", size, start);
		return NULL;
	}
	return barrier_open(name, range, NULL);
}
