/* SPDX-License-Identifier: MIT */
/*
 * What the collector asks of a barrier beyond <pagegc/barrier.h>. Apart from opening, closing,
 * and those that set up the read barrier, every call of both headers may be made in a pause.
 */
#pragma once
#include <pagegc/barrier.h>

#include "os/reservation.h"

/* pgc_barrier_open, unchecked. With `memory`, the range is its mapped part, and may grow. */
pgc_barrier *barrier_open(const char *name, struct range range, struct reservation *memory);
/*
 * The reservation has just grown by this piece. Like pgc_barrier_release, it may be called beside
 * the read barrier's calls. Returns 0, or -1 through fail(): the piece must then be unmapped.
 */
int barrier_extend(pgc_barrier *barrier, struct range piece);

/* Two steps of pthread_atfork. The child reads every tracked card as dirty once. */
void barrier_fork_prepare(pgc_barrier *barrier);
void barrier_fork_child(pgc_barrier *barrier);

/* Before the process may lose its access to files. Any thread may ask whether that matters. */
bool barrier_needs_files(const pgc_barrier *barrier);
void barrier_open_files(pgc_barrier *barrier);

/* pgc_barrier_trap_reads, but it leaves no thread. Until the next call, revoking may take none. */
int barrier_offer_reads(pgc_barrier *barrier);
/*
 * After that, the two halves of pgc_barrier_expect_revocation. The first may start a thread and
 * take milliseconds: call it with no lock, from any thread and at any time. The second waits for no
 * lock of the C library's.
 */
void barrier_get_ready(pgc_barrier *barrier);
void barrier_expect_revocation(pgc_barrier *barrier, uintptr_t start, size_t size);

/* Like untracking these pages and tracking them again, but it still knows which of them are hot. */
void barrier_unwatch(pgc_barrier *barrier, void *start, size_t size);

/* The unit in which pages are left open to writes or watched again. Chunks start at the base. */
#define BARRIER_CHUNK (2 * MIB)

/*
 * A harvest of these whole chunks alone, in a pause or beside the program. Without `rearm` their
 * written pages may stay open, and are then reported again. Returns what it has covered, which is
 * the whole range if the barrier can do no less.
 */
struct range barrier_harvest_part(pgc_barrier *barrier, struct range part, uint64_t *cards,
				  bool rearm);
/*
 * Grows after each harvest, also of a page_watch, and before its pages are read. Pinning a page
 * counts as a write, but stores through the pin do not. So if this has changed during a call that
 * may pin, what the call wrote must be made dirty again. If not, the stores came before the
 * reading.
 */
extern uint64_t barrier_harvests;
/*
 * A large harvest that re-arms nothing is shared through this, until it is NULL again. It is as
 * workers_run.
 */
void barrier_share_harvests(pgc_barrier *barrier,
			    void (*share)(void (*job)(unsigned int worker, void *argument),
					  void *argument));
size_t barrier_tracked_bytes(const pgc_barrier *barrier);
/* With a fault cost: about how many pages of the chunk at this address take no fault. */
size_t barrier_open_pages(const pgc_barrier *barrier, uintptr_t address);

/* Whether the chunk there is known to be no huge page, so that a fault in it costs only itself. */
bool barrier_is_split(const pgc_barrier *barrier, uintptr_t address);

/*
 * While this is allowed, resuming may leave chunks with few written pages open, for the caller to
 * re-arm by harvesting them. The second spans the first few of those from an address on, or none.
 */
void barrier_allow_deferring(pgc_barrier *barrier, bool allows);
struct range barrier_next_deferred(const pgc_barrier *barrier, uintptr_t from);

/* No object lies there, and the collector may write to it with no mark. Not beside a harvest. */
void barrier_excuse(pgc_barrier *barrier, uintptr_t start, uintptr_t end);

/* Once a pause: adds to the counters, and logs what the barrier cost since the last call. */
void barrier_note_scan(pgc_barrier *barrier, size_t cards_scanned, size_t cards_with_pointers,
		       uint64_t ns);
/* At the end of each pause, for `pagegc stat` and `pagegc compare`. */
void barrier_report_usage(pgc_barrier *barrier);

#define PAGE_SCAN_NS 150

/* What a first write to a watched page costs; 0 if writes take no fault. */
unsigned int barrier_fault_ns(const pgc_barrier *barrier);
/* The same in scans of a page, to weigh against leaving pages unwatched: 0 if none may be. */
unsigned int barrier_fault_cost(const pgc_barrier *barrier);

/*
 * In a pause. Scans lengthen pauses and faults do not, so if `spares`, pages are left unwatched
 * only where most of them would be written anyway.
 */
void barrier_spare_scans(pgc_barrier *barrier, bool spares);

/*
 * Not in a pause or a round. These tracked pages hold nothing that the caller would scan them for,
 * and nobody writes to them during the call: the next harvest need not report them.
 */
void barrier_watch_now(pgc_barrier *barrier, void *start, size_t size);

/* Whether it changes the protection of pages, and handles the faults. */
bool barrier_handles_faults(const pgc_barrier *barrier);

/* The heap's barrier, if its back end has work for each thread. */
extern pgc_barrier *barrier_of_threads;
/* Its thread_enters or thread_leaves. `frame` is a signal's ucontext_t, or NULL. It keeps errno. */
void barrier_call_on_thread(bool enters, void *frame);
/* Which of the two came last. A signal handler that makes these calls must put this back. */
extern __thread bool barrier_thread_has_left;

static inline void barrier_thread_enters(void *frame)
{
	if (unlikely(barrier_of_threads))
		barrier_call_on_thread(true, frame);
}

static inline void barrier_thread_leaves(void *frame)
{
	if (unlikely(barrier_of_threads))
		barrier_call_on_thread(false, frame);
}
