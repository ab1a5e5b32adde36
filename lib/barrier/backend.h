/* SPDX-License-Identifier: MIT */
/*
 * What the built-in back ends have beyond <pagegc/backend.h>, which states the contract: the read
 * barrier, and the core's calls by their own names.
 */
#pragma once
#include "barrier/aside.h"
#include "barrier/costs.h"
#include "barrier/page_set.h"
#include "event/event.h"
#include "os/descriptor.h"
#include "os/reservation.h"

#include <sys/uio.h>

#define PGC_IN_LIBRARY
typedef struct range pgc_range;
#include <pagegc/backend.h>

#define BARRIER_READ_CAPABILITIES (PGC_BARRIER_READS | PGC_BARRIER_READS_IN_SYSTEM_CALLS)

/*
 * The read barrier, as in <pagegc/barrier.h>. A page is in barrier->revoked from before `revoke`
 * until after `restore`, and `awaited` returns no other.
 */
struct pgc_read_backend {
	/* Adds to barrier->capabilities, and may use malloc. */
	int (*open)(pgc_barrier *barrier);
	/* It cannot fail, but may take fewer pages. */
	size_t (*revoke)(pgc_barrier *barrier, const uintptr_t *pages, size_t count);
	void *(*view)(const pgc_barrier *barrier, uintptr_t address);
	uintptr_t (*awaited)(pgc_barrier *barrier);
	/* It must not fail. */
	void (*restore)(pgc_barrier *barrier, struct range range);

	/* The rest may be NULL. */

	/* It may use malloc and take long. Any thread may call it, beside any call but `close`. */
	int (*start_thread)(pgc_barrier *barrier);
	void (*expect_revocation)(pgc_barrier *barrier, struct range range);
};

struct pgc_barrier {
	PGC_BARRIER_FIELDS; /* `base` is that of memory->whole, within which `range` grows */

	/* For the back end to read. */
	const struct pgc_backend *backend;
	struct reservation *memory; /* for tables that grow with the range */
	struct page_set tracked;
	bool traps_reads; /* from the call of reads->open on, unless that fails */
	struct page_set revoked;

	/* For the back end to write. */
	struct aside aside;
	struct descriptor files[2]; /* the core closes them at the end, and if `open` fails */

	/* The core's own. */
	pgc_barrier *next_with_faults; /* under segv_lock */
	struct hot_chunk *hot_chunks; /* NULL without a fault_cost */
	uint64_t *hot_report;
	struct page_costs costs;
	uint32_t *checksums; /* NULL without the audit */
	struct barrier_usage usage; /* its `counters` are copied when it is reported */
	bool is_plain; /* hot-pages=0 */
	bool spares_scans;
	void (*share)(void (*job)(unsigned int worker, void *argument), void *argument);
	bool may_defer, has_deferred; /* see barrier_allow_deferring */
	bool blind, paused, on_trial;
	pid_t server; /* the last thread that asked for an awaited page in this round, or 0 */
	pgc_barrier_counters logged;
	size_t cards_asked_for; /* by all harvests since then */
	pid_t *process; /* ours, on a page that a fork wipes; NULL if the back end does not care */
	char passed_over[1024];
	struct reservation adopted; /* `memory`, if the range is the caller's own */
	size_t owned_count;
	struct iovec owned[24]; /* mappings; those of length 0 are side tables */
};

/* In the table of select.c. */
extern const struct pgc_backend kmod_backend, uffd_backend, softdirty_backend, none_backend,
	kmod_wp_backend, mprotect_backend, software_backend;

/* One thread at a time changes the capabilities, but any may read them as a hint. */
static inline void barrier_gain(pgc_barrier *barrier, unsigned int capabilities)
{
	WRITE_ONCE(barrier->capabilities, barrier->capabilities | capabilities);
}

static inline void barrier_lose(pgc_barrier *barrier, unsigned int capabilities)
{
	WRITE_ONCE(barrier->capabilities, barrier->capabilities & ~capabilities);
}

static inline size_t barrier_page(const pgc_barrier *barrier, uintptr_t address)
{
	return (address - barrier->base) >> OS_PAGE_SHIFT;
}

static inline size_t barrier_card(const pgc_barrier *barrier, uintptr_t address)
{
	return (address - barrier->base) >> barrier->card_shift;
}

/* Sets the bits of every card of the range. */
static inline void barrier_mark(const pgc_barrier *barrier, uint64_t *cards, struct range range)
{
	bitmap_set_range(cards, barrier_card(barrier, range.start),
			 barrier_card(barrier, range.end));
}

/* Sets or clears the range's bits in a table of barrier_page_bitmap. */
static inline void barrier_set_pages(const pgc_barrier *barrier, uint64_t *bitmap,
				     struct range range, bool set)
{
	(set ? bitmap_set_range : bitmap_clear_range)(bitmap, barrier_page(barrier, range.start),
						      barrier_page(barrier, range.end));
}

static inline uintptr_t barrier_address(const pgc_barrier *barrier, size_t page)
{
	return barrier->base + (page << OS_PAGE_SHIFT);
}

/* For a caller that may run beside `extend`. */
static inline struct range barrier_range(const pgc_barrier *barrier)
{
	return (struct range){ load_acquire(barrier->range.start),
			       load_acquire(barrier->range.end) };
}

/*
 * Memory that the core frees: when the barrier closes, or the `open` that asked for it fails.
 * The first takes a mapping, or NULL, and returns it. The second is side_table_open.
 */
void *barrier_own(pgc_barrier *barrier, void *mapping, size_t size);
void *barrier_table(pgc_barrier *barrier, size_t bits, size_t span);
#define barrier_page_bitmap(barrier) barrier_table(barrier, 1, OS_PAGE_SIZE)

#define for_each_tracked_run(run, barrier, within)                                         \
	for (struct range run =                                                            \
		     page_set_next_run(&(barrier)->tracked, (within).start, (within).end); \
	     range_size(run);                                                              \
	     (run) = page_set_next_run(&(barrier)->tracked, (run).end, (within).end))

/* The run of adjacent pages that starts an ascending list. It is empty if the list is. */
static inline struct range barrier_listed_run(const uintptr_t *pages, size_t count)
{
	struct range run = { 0 };

	if (count)
		run.start = run.end = pages[0];
	for (size_t i = 0; i < count && pages[i] == run.end; i++)
		run.end += OS_PAGE_SIZE;
	return run;
}

/* `run##_index` is the place of the run's first page in the list. */
#define for_each_listed_run(run, pages, count)                                             \
	for (size_t run##_index = 0, run##_once = 1; run##_once; run##_once = 0)           \
		for (struct range run = barrier_listed_run(pages, count); range_size(run); \
		     run##_index += range_size(run) >> OS_PAGE_SHIFT,                      \
				  (run) = barrier_listed_run((pages) + run##_index,        \
							     (count)-run##_index))

/* From any thread, and in a signal handler: a wait for a revoked page has just ended. */
void barrier_note_wait(pgc_barrier *barrier, pid_t thread, uintptr_t address, uint64_t ns);

/*
 * To be called at this interval while a thread waits, with a `suspect` that starts as 0. If the
 * thread that served the round has ended and no other took over, the process must end too: the
 * pages cannot be handed back half repaired.
 */
enum { BARRIER_WATCH_MS = 1000 };
bool barrier_server_is_gone(const pgc_barrier *barrier, pid_t *suspect);
_Noreturn void barrier_abandon_round(void);

/* fail(), with errno's description after the step that was refused. */
int barrier_refused(const char *step);

/* descriptor_ensure, through barrier_refused. */
int barrier_open_file(struct descriptor *descriptor, const char *path, int flags);
void barrier_close_files(pgc_barrier *barrier);
/* The descriptor's number, or -1 through fail() if the program has closed it. One fstat. */
int barrier_descriptor(const struct descriptor *descriptor);
