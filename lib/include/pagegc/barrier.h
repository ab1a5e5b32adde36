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

/* One thread at a time may call a barrier. Failures return -1 or NULL, and set pgc_error(). */
typedef struct pgc_barrier pgc_barrier;

/* `name` is a barrier's, or "auto". The range is page-aligned, private and anonymous. */
pgc_barrier *pgc_barrier_open(const char *name, void *start, size_t size);
void pgc_barrier_close(pgc_barrier *barrier);

const char *pgc_barrier_name(const pgc_barrier *barrier);
/* A card is 1 << shift bytes, a page at most. */
unsigned int pgc_barrier_card_shift(const pgc_barrier *barrier);

/* Writes to these whole pages are reported from now on. Earlier ones may be too. */
int pgc_barrier_track(pgc_barrier *barrier, void *start, size_t size);
/* They are no longer reported, and cost the writer nothing. */
int pgc_barrier_untrack(pgc_barrier *barrier, void *start, size_t size);
/* Gives whole pages back to the kernel. They read as zero, and stay tracked if they were. */
int pgc_barrier_release(pgc_barrier *barrier, void *start, size_t size);

/* Flag: leave no page unwatched, so that the next harvest reports as little as it can. */
#define PGC_HARVEST_REARM 1u

/*
 * Sets a bit in `cards` (bit 0 of word 0 is the range's first card) for each tracked card that was
 * written since the last harvest, and perhaps for other tracked cards. It clears none. A bit that
 * is set on entry tells that the caller will visit that card anyway.
 */
int pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
