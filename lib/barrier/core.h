/* SPDX-License-Identifier: MIT */
/* Between the files of the barrier core. Back ends need none of it. */
#pragma once
#include "barrier/backend.h"

/* pgc_barrier_open for one back end, without checks, experiment or log. `memory` may be NULL. */
pgc_barrier *barrier_create(const struct barrier_backend *backend, struct range range,
			    struct reservation *memory);
/* Runs `trial` on a barrier over that many scratch pages. Both return 0, or -1 through fail(). */
int barrier_experiment(const struct barrier_backend *backend, size_t page_count,
		       int (*trial)(pgc_barrier *barrier));

/* The first step of each call, and of each that takes pages. */
void barrier_notice_fork(pgc_barrier *barrier);
int barrier_accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages);

/* The two halves of pgc_barrier_trap_reads, without checks or experiment. */
int reads_open(pgc_barrier *barrier);
int reads_start_thread(pgc_barrier *barrier);
int reads_experiment(const struct barrier_backend *backend);
/* Restores whatever is still revoked. */
void reads_end_round(pgc_barrier *barrier);
/* These return 0, or -1 through fail(). */
int reads_refuse_in_round(const pgc_barrier *barrier, const char *what);
int reads_refuse_if_revoked(const pgc_barrier *barrier, struct range pages);

/* Pages that are dirty in every cycle, for back ends with a fault_cost. */
int hot_pages_open(pgc_barrier *barrier);
void hot_pages_close(pgc_barrier *barrier);
/* After the run has entered or left barrier->tracked. */
void hot_pages_track(pgc_barrier *barrier, struct range run);
void hot_pages_untrack(pgc_barrier *barrier, struct range run);
/* Calls the back end's `harvest` for every tracked page. */
int hot_pages_collect(pgc_barrier *barrier, const uint64_t *cards, unsigned int flags);
/* After `harvest_end`: adds the reports to the caller's cards, and learns from them. */
void hot_pages_deliver(pgc_barrier *barrier, uint64_t *cards);
/* The same two steps for pgc_barrier_resume, which re-arms and drops the reports. */
int hot_pages_rearm(pgc_barrier *barrier, const uint64_t *next_cards);
void hot_pages_drop_reports(pgc_barrier *barrier);
/* In place of hot_pages_rearm: the same for the whole chunks of one run. */
int hot_pages_rearm_run(pgc_barrier *barrier, struct range run);

/* The audit: a card that changes between `remember` and `compare` must be set at `check`. */
int audit_open(pgc_barrier *barrier);
void audit_close(pgc_barrier *barrier);
void audit_forget(pgc_barrier *barrier, struct range run);
void audit_remember(pgc_barrier *barrier);
void audit_compare(pgc_barrier *barrier);
/* The same through the view, at the two ends of a page's absence: what lies between is excused. */
void audit_compare_revoked(pgc_barrier *barrier, uintptr_t page);
void audit_remember_revoked(pgc_barrier *barrier, uintptr_t page);
void audit_check(pgc_barrier *barrier, const uint64_t *cards);
