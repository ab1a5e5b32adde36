/* SPDX-License-Identifier: MIT */
/* What a barrier's back end provides, and what it may rely on. */
#ifndef PAGEGC_BACKEND_H
#define PAGEGC_BACKEND_H
#include <pagegc/barrier.h>

#include <bits/types/siginfo_t.h> /* which -std=c11 hides */
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes with anything in this header that a compiled plug-in depends on. */
#define PGC_BACKEND_VERSION 1
#define PGC_PAGE_SIZE 4096

/* The library has its own name for this, and more fields in a barrier. */
#ifndef PGC_IN_LIBRARY
/* The addresses from start up to, and without, end. */
typedef struct pgc_range {
	uintptr_t start, end;
} pgc_range;
#endif

/*
 * The core checks arguments, keeps the set of tracked pages, serialises calls and counts. A range
 * passed to a back end is non-empty, made of whole pages, and inside barrier->range. A call returns
 * 0, or -1 through the core's `fail`. Other threads may be stopped at any instruction, so only
 * `open` and `close` may use malloc, stdio, or a lock that such a thread could hold.
 *
 * After a failure of anything but `open`, `extend` and `open_files` the barrier is blind: the core
 * reports every tracked card, and calls `recover` at each harvest until that succeeds. `extend`,
 * `untrack` and `release` are still called meanwhile. A failing back end must leave the memory
 * intact and writable.
 */
struct pgc_backend {
	unsigned int version; /* of a plug-in: PGC_BACKEND_VERSION */
	unsigned int capabilities; /* PGC_BARRIER_*, without those of the read barrier */
	const char *name; /* up to 15 letters, digits, '-' and '_' */
	size_t state_size; /* of barrier->state, which starts as zeroes */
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
	int (*harvest)(pgc_barrier *barrier, pgc_range range, uint64_t *cards, bool rearm);

	/* The rest may be NULL. */

	/*
	 * The range is all zero and nothing is tracked. If it fails, the range is as it was. A real
	 * open may follow one on a few scratch pages, for an experiment. Several barriers may be
	 * open at once, unless it refuses that with EBUSY.
	 */
	int (*open)(pgc_barrier *barrier);
	/* Leaves the range private, anonymous and writable. Its contents may be lost. */
	void (*close)(pgc_barrier *barrier);

	/*
	 * The range is about to take in an adjoining piece of private, anonymous memory, all zero
	 * and untracked. It may run beside a round. If it fails, the piece is unmapped and the
	 * barrier goes on as before.
	 */
	int (*extend)(pgc_barrier *barrier, pgc_range piece);

	/* Around the calls of one harvest, for work that is done once. With the caller's flags. */
	int (*harvest_begin)(pgc_barrier *barrier);
	int (*harvest_end)(pgc_barrier *barrier, unsigned int flags);
	/* Without a fault_cost: re-arms, if `harvest_end` put that off for PGC_HARVEST_PAUSE. */
	int (*resume)(pgc_barrier *barrier);

	/*
	 * Every page of the range is no longer tracked. It keeps the contents, while other threads
	 * write too. Pages become tracked with no call: they must read as written until they are
	 * first re-armed, or be watched all along.
	 */
	int (*untrack)(pgc_barrier *barrier, pgc_range range);
	/* Tracked or not. NULL stands for MADV_DONTNEED. After a failure the core zeroes them. */
	int (*release)(pgc_barrier *barrier, pgc_range range);

	/*
	 * Opens those of its files that it lacks, and could not open once the process has given up
	 * root or changed its root directory. It keeps them through `recover`.
	 */
	int (*open_files)(pgc_barrier *barrier);

	/* Makes it work again, for all tracked pages. Old cards need not survive. */
	int (*recover)(pgc_barrier *barrier);

	/*
	 * Two steps of pthread_atfork. `fork_child` must let go of whatever acts on the parent. The
	 * child is blind after it, so `recover` does the rebuilding; without a `recover`, the core
	 * takes the back end to be in working order. If nobody announced the fork, only
	 * `fork_child` is called, before the child's first other call.
	 */
	int (*fork_prepare)(pgc_barrier *barrier);
	void (*fork_child)(pgc_barrier *barrier);

	/*
	 * Sees each SIGSEGV, of any si_code and address, from the end of `open` to the end of
	 * `close`. It runs on the faulting thread, under the core's `lock_faults`. If it returns
	 * true, the thread tries again with the registers in `frame`. If not, the signal goes on to
	 * other barriers, and then to the program's handler.
	 */
	bool (*fault)(pgc_barrier *barrier, const siginfo_t *info, ucontext_t *frame);

	/*
	 * Only for the collector's barrier, on each thread of the program, with signals blocked.
	 * `thread_leaves` runs before the thread stops for a pause, leads one, parks in a wait, or
	 * detaches. `thread_enters` runs after each of the first three, and when it attaches. So in
	 * a pause every thread has left, and it enters before it runs the program's code again.
	 * Either may come twice in a row, and beside any other call. If `frame` is not NULL, the
	 * thread is in a signal handler, and will go on with the registers there.
	 */
	void (*thread_leaves)(pgc_barrier *barrier, ucontext_t *frame);
	void (*thread_enters)(pgc_barrier *barrier, ucontext_t *frame);

	/*
	 * For exactly those back ends that lack PGC_BARRIER_PLAIN_STORES: the library or PGC_COPY
	 * has just stored pointers to these bytes. They may lie anywhere, and no barrier need be
	 * open. It runs on any thread, also in a pause, and a pause may interrupt it.
	 */
	void (*stored)(const void *start, size_t size);

	/* The read barrier is private to the library. NULL in a plug-in. */
	const struct pgc_read_backend *reads;
};

/* The core's calls, in barrier->core. A plug-in has them from there, and links with nothing. */
struct pgc_backend_core {
	/* Sets the bits of every card of the range, which is made of whole cards. */
	void (*mark)(const pgc_barrier *barrier, uint64_t *cards, pgc_range range);
	/*
	 * In `open`: zeroed memory with `bits` for every `span` bytes from barrier->base on, or
	 * NULL. Both are powers of two. It grows with the range, and the core frees it.
	 */
	void *(*table)(pgc_barrier *barrier, size_t bits, size_t span);
	/* Sets errno and pgc_error(), and returns -1. */
	int (*fail)(int error_number, const char *format, ...)
		__attribute__((format(printf, 2, 3)));
	/*
	 * For a back end with a `fault`, to keep that out. The holder has all signals blocked, and
	 * must not fault. The second takes what the first returned.
	 */
	uint64_t (*lock_faults)(void);
	void (*unlock_faults)(uint64_t signals);
};

/*
 * What a back end sees of a barrier. `range` may grow at both ends; pages and cards are numbered
 * from `base`. `open` may lower `card_shift` from 12 to as little as 6, if it is selective and has
 * no fault_cost. Any call may take some `capabilities` away. Of the `counters`, the back end keeps
 * `faults`, and the `kernel_calls` of harvests.
 */
#define PGC_BARRIER_FIELDS                     \
	const struct pgc_backend_core *core;   \
	void *state;                           \
	pgc_range range;                       \
	uintptr_t base;                        \
	unsigned int card_shift, capabilities; \
	pgc_barrier_counters counters

#ifndef PGC_IN_LIBRARY
struct pgc_barrier {
	PGC_BARRIER_FIELDS;
};
#endif

/* A plug-in is a shared object that defines this. */
extern __attribute__((visibility("default"))) const struct pgc_backend pgc_plugin;

#ifdef __cplusplus
}
#endif
#endif
