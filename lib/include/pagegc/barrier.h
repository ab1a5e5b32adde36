/* SPDX-License-Identifier: MIT */
/* Card marking for a range of memory: which parts were written since the last look? */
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
 * `name` is a barrier's, or "auto". The range is page-aligned, private, anonymous and writable, and
 * no other barrier covers it. Opening and closing may both lose its contents.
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
