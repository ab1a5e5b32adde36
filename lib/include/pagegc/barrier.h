/* SPDX-License-Identifier: MIT */
/* Barriers for a range of memory: which parts were written, and who waits for a revoked page? */
#ifndef PAGEGC_BARRIER_H
#define PAGEGC_BARRIER_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * One thread at a time may call a barrier. Failures return -1 or NULL, and set pgc_error(). Once a
 * barrier is open, only bad arguments fail: if the kernel lets it down, it reports every tracked
 * card until it works again. After a fork, parent and child each have their own.
 */
typedef struct pgc_barrier pgc_barrier;

/*
 * `name` is a barrier's, "auto", or "plugin:PATH". The range is page-aligned, private, anonymous
 * and writable, and no other barrier covers it. Opening and closing may both lose its contents.
 */
pgc_barrier *pgc_barrier_open(const char *name, void *start, size_t size);
void pgc_barrier_close(pgc_barrier *barrier);

/* The names that pgc_barrier_open takes besides "auto", by index from 0; then NULL. */
const char *pgc_barrier_list(size_t index);

const char *pgc_barrier_name(const pgc_barrier *barrier);
/* A line of "name: reason\n" for each barrier that "auto" tried before this one. */
const char *pgc_barrier_passed_over(const pgc_barrier *barrier);
/* A card is 1 << shift bytes, a page at most. */
unsigned int pgc_barrier_card_shift(const pgc_barrier *barrier);

enum {
	PGC_BARRIER_SELECTIVE = 1, /* it can tell that a card is clean */
	PGC_BARRIER_PLAIN_STORES = 2, /* it sees every store, not only PGC_STORE */
	PGC_BARRIER_SYSTEM_CALLS = 4, /* they can write to tracked pages, and are seen */
	PGC_BARRIER_CONCURRENT = 8, /* a write during a harvest is reported by it or by the next */
	/* These two only after pgc_barrier_trap_reads. A fork or a failure may take them away. */
	PGC_BARRIER_READS = 16, /* it can revoke pages */
	PGC_BARRIER_READS_IN_SYSTEM_CALLS = 32, /* they wait for such a page, and get no EFAULT */
};

unsigned int pgc_barrier_capabilities(const pgc_barrier *barrier);

/* Writes to these whole pages are reported from now on. Earlier ones may be too. */
int pgc_barrier_track(pgc_barrier *barrier, void *start, size_t size);
/* They are no longer reported, and cost the writer nothing. */
int pgc_barrier_untrack(pgc_barrier *barrier, void *start, size_t size);
/*
 * Gives whole pages back to the kernel. They read as zero, and stay tracked if they were. Neither
 * the zeroing nor an earlier write to them need be reported.
 */
int pgc_barrier_release(pgc_barrier *barrier, void *start, size_t size);

/* A harvest takes one of these flags, or none. */
/* Leave no page unwatched, so that the next harvest reports as little as it can. */
#define PGC_HARVEST_REARM 1u
/* The caller is about to write to what is reported: leave it open until pgc_barrier_resume. */
#define PGC_HARVEST_PAUSE 2u

/*
 * Sets a bit in `cards` (bit 0 of word 0 is the range's first card) for each tracked card that was
 * written since the last harvest, and perhaps for other tracked cards. It clears none. A bit that
 * is set on entry tells that the caller will visit that card anyway.
 */
int pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags);

/*
 * If the last harvest had PGC_HARVEST_PAUSE: watches again, and may forget every write since that
 * harvest, by any thread. `cards` has the bits that will be set on entry to the next harvest.
 */
int pgc_barrier_resume(pgc_barrier *barrier, const uint64_t *cards);

/*
 * The read barrier. A round is one pgc_barrier_revoke, and then pgc_barrier_restore for each page
 * that it took. One thread at a time works on a round, but other threads may meanwhile track,
 * untrack and release other pages. There is no harvest or fork during a round.
 */

/* Call once before the first round. It may start a thread. Fails if this barrier has none. */
int pgc_barrier_trap_reads(pgc_barrier *barrier);

/*
 * Does ahead of time whatever revoking some of these pages would have to. Other threads may
 * meanwhile track, untrack and release. It may start a thread that a fork or a failure has cost the
 * barrier, after the harvest that follows those; until then, pgc_barrier_revoke may take nothing.
 */
int pgc_barrier_expect_revocation(pgc_barrier *barrier, void *start, size_t size);

enum { PGC_MAX_REVOKED = 4096 };

/*
 * Takes up to PGC_MAX_REVOKED pages, tracked or not and in ascending order, away from all threads:
 * whoever touches one waits until it is restored. No other thread may use them during the call,
 * and the kernel must not hold them for I/O.
 * Returns how many it took, from the first on; the rest are as they were. -1: bad arguments.
 */
ptrdiff_t pgc_barrier_revoke(pgc_barrier *barrier, void *const *pages, size_t count);

/*
 * Where the contents of a revoked page can be read and written, until it is restored. Adjacent
 * revoked pages are adjacent in the view; others need not keep their distance.
 */
void *pgc_barrier_view(const pgc_barrier *barrier, const void *address);

/*
 * A revoked page that some thread waits for, or NULL. It does not block. The caller must not end
 * before the round does, unless another thread takes over: the waiters would not survive it.
 */
void *pgc_barrier_awaited(pgc_barrier *barrier);

/*
 * Gives revoked pages back, and wakes their waiters. A write that no harvest had reported before
 * the round is still reported, like every later one. Writes through the view need not be.
 */
int pgc_barrier_restore(pgc_barrier *barrier, void *start, size_t size);

/* Totals since the barrier was opened. */
typedef struct pgc_barrier_counters {
	uint64_t harvests, harvest_ns;
	uint64_t blind_harvests; /* reported everything, after a failure or a fork */
	uint64_t kernel_calls; /* made by harvests */
	uint64_t faults; /* first writes to watched pages */
	uint64_t cards_harvested; /* tracked, and set when a harvest returned */
	/* From the collector; 0 for a range of your own. */
	uint64_t cards_scanned, bytes_scanned;
	uint64_t cards_with_pointers; /* scanned, and held a pointer of interest */
	uint64_t pages_revoked;
	uint64_t read_traps; /* times that a thread had to wait for a revoked page */
} pgc_barrier_counters;

/* Any thread may call it at any time. During a harvest the fields may be out of step. */
pgc_barrier_counters pgc_barrier_read_counters(const pgc_barrier *barrier);

/* The collector's barrier, or NULL before pgc_init. Only for the calls that take it as const. */
pgc_barrier *pgc_heap_barrier(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
