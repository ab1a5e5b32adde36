/* SPDX-License-Identifier: MIT */
/*
 * What a back end provides, and what it may rely on. docs/barriers.md is the guide.
 *
 * The core checks arguments, keeps the set of tracked pages, serialises calls and counts. A range
 * passed to a back end is non-empty, made of whole pages, and inside barrier->range. Only `open`
 * and `close` may use malloc or stdio. A call returns 0, or -1 through fail().
 *
 * After a failure of anything but `open`, `extend` and `open_files` the barrier is blind: the core
 * reports every tracked card, and calls `recover` at each harvest until that succeeds. `extend`,
 * `untrack` and `release` are still called meanwhile. A failing back end must leave the memory
 * intact and writable.
 */
#pragma once
#include <pagegc/barrier.h>

#include "barrier/aside.h"
#include "barrier/page_set.h"
#include "event/event.h"
#include "os/descriptor.h"
#include "os/reservation.h"

#include <sys/uio.h>

#define BARRIER_READ_CAPABILITIES (PGC_BARRIER_READS | PGC_BARRIER_READS_IN_SYSTEM_CALLS)

/*
 * The read barrier, as in <pagegc/barrier.h>. A page is in barrier->revoked from before `revoke`
 * until after `restore`, and `awaited` returns no other.
 */
struct read_backend {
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

struct barrier_backend {
	const char *name;
	size_t state_size; /* of barrier->state, which starts as zeroes */
	unsigned int capabilities; /* PGC_BARRIER_* */
	/*
	 * What a first write to a watched page costs, in scans of a page (about 0.15 us each).
	 * If it is not 0, the core passes rearm = false for the parts that are always dirty.
	 */
	unsigned int fault_cost;
	/* Without `rearm`, `harvest` may run for several chunks at once. */
	bool reports_in_parallel;
	bool silent_faults; /* it never hears of them, so the core infers their number */

	/*
	 * Reports the cards of `range` (all tracked) that were written since they were last
	 * re-armed, by setting bits of `cards` within that range only. With `rearm` it then watches
	 * them again. Without, it may leave them open to writes, and must then go on reporting
	 * them. One harvest calls it in runs, by ascending address, with the same `cards`: for
	 * every tracked page, unless it has a fault_cost. The work may be put off until
	 * `harvest_end`.
	 */
	int (*harvest)(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm);

	/* The rest may be NULL. */

	const struct read_backend *reads;

	/*
	 * The range is all zero and nothing is tracked. If it fails, the range is as it was. Each
	 * real open follows one on a few scratch pages, for the experiment, and several barriers
	 * may be open at once.
	 */
	int (*open)(pgc_barrier *barrier);
	/* Leaves the range private, anonymous and writable. Its contents may be lost. */
	void (*close)(pgc_barrier *barrier);

	/*
	 * The range is about to take in an adjoining piece of private, anonymous memory, all zero
	 * and untracked. It may run beside a round. If it fails, the piece is unmapped and the
	 * barrier goes on as before.
	 */
	int (*extend)(pgc_barrier *barrier, struct range piece);

	/* Around the calls of one harvest, for work that is done once. With the caller's flags. */
	int (*harvest_begin)(pgc_barrier *barrier);
	int (*harvest_end)(pgc_barrier *barrier, unsigned int flags);
	/* Without a fault_cost: re-arms, if `harvest_end` put that off for PGC_HARVEST_PAUSE. */
	int (*resume)(pgc_barrier *barrier);

	/*
	 * Every page of the range has just left barrier->tracked. It keeps the contents, while
	 * other threads write too. Pages enter that set with no call: they must read as written
	 * until they are first re-armed, or be watched all along.
	 */
	int (*untrack)(pgc_barrier *barrier, struct range range);
	/* Tracked or not. NULL stands for os_discard. After a failure the core zeroes the range. */
	int (*release)(pgc_barrier *barrier, struct range range);

	/*
	 * Opens those of its files that it lacks, and could not open once the process has given up
	 * root or changed its root directory. It keeps them through `recover`.
	 */
	int (*open_files)(pgc_barrier *barrier);

	/* Makes it work again, for all of barrier->tracked. Old cards need not survive. */
	int (*recover)(pgc_barrier *barrier);

	/*
	 * Two steps of pthread_atfork. `fork_child` must let go of whatever acts on the parent. The
	 * child is blind after it, so `recover` does the rebuilding; without a `recover`, the core
	 * takes the back end to be in working order. If nobody announced the fork, only
	 * `fork_child` is called, before the child's first other call.
	 */
	int (*fork_prepare)(pgc_barrier *barrier);
	void (*fork_child)(pgc_barrier *barrier);
};

struct pgc_barrier {
	/* For the back end to read. */
	const struct barrier_backend *backend;
	struct range range; /* it may grow, within memory->whole */
	uintptr_t base; /* of that whole; pages and cards are numbered from here */
	struct reservation *memory; /* for tables that grow with the range */
	struct page_set tracked;
	bool traps_reads; /* from the call of reads->open on, unless that fails */
	struct page_set revoked;
	void *state;

	/* For the back end to write. */
	unsigned int card_shift; /* OS_PAGE_SHIFT, unless `open` lowers it */
	unsigned int capabilities; /* the back end's, unless `open` takes some away */
	pgc_barrier_counters counters; /* `faults`, and harvests' `kernel_calls` */
	struct aside aside;
	struct descriptor files[2]; /* the core closes them at the end, and if `open` fails */

	/* The core's own. */
	struct hot_chunk *hot_chunks; /* NULL without a fault_cost */
	uint64_t *hot_report;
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
extern const struct barrier_backend kmod_backend, uffd_backend, softdirty_backend, none_backend,
	kmod_wp_backend, mprotect_backend, software_backend;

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
