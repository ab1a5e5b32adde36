/* SPDX-License-Identifier: MIT */
/* Between the files of the barrier core. Back ends need none of it. */
#pragma once
#include "barrier/backend.h"

/* One of the back end's optional calls that return int. */
#define CALL_IF_ANY(barrier, call, ...) \
	((barrier)->backend->call ? (barrier)->backend->call(barrier, ##__VA_ARGS__) : 0)

/* pgc_barrier_open for one back end, without checks, experiment or log. `memory` may be NULL. */
pgc_barrier *barrier_create(const struct pgc_backend *backend, struct range range,
			    struct reservation *memory);
/* Runs `trial` on a barrier over a few scratch pages. Both return 0, or -1 through fail(). */
enum { TRIAL_PAGES = 4 };
int barrier_experiment(const struct pgc_backend *backend, int (*trial)(pgc_barrier *barrier));

/* The PATH of a name "plugin:PATH", or NULL. */
const char *plugin_path(const char *name);
/* Returns NULL through fail(). */
const struct pgc_backend *plugin_load(const char *path);
/* Whether the program's stores reach this back end, if they must: 0, or -1 through fail(). */
int stores_check(const struct pgc_backend *backend);

/*
 * At the opening, and before each harvest: a library may have been loaded since, or a handler
 * installed past us. Returns 0, or -1 through fail().
 */
int barrier_connect_to_program(const struct pgc_backend *backend);
/* After a failure of the back end: harvests report every card until it recovers. */
void barrier_go_blind(pgc_barrier *barrier);

/* Frees what it has come to own since `owned_count` had this value. */
void barrier_free_since(pgc_barrier *barrier, size_t owned_count);

/* The first step of each call, and of each that takes pages. */
void barrier_notice_fork(pgc_barrier *barrier);
int barrier_accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages);

/* The first half of pgc_barrier_trap_reads, without checks or experiment. */
int reads_open(pgc_barrier *barrier);
int reads_try_round(pgc_barrier *barrier);
/* NULL unless the address is in a revoked page. */
void *reads_view(const pgc_barrier *barrier, uintptr_t address);
/* Restores whatever is still revoked. */
void reads_end_round(pgc_barrier *barrier);
/* Returns 0, or -1 through fail(). */
int reads_refuse_in_round(const pgc_barrier *barrier, const char *what);

/* Pages that are dirty in every cycle, for back ends with a fault_cost. */
int hot_pages_open(pgc_barrier *barrier);
/* Before these pages enter barrier->tracked, and after they have left it. */
void hot_pages_track(pgc_barrier *barrier, struct range pages);
void hot_pages_untrack(pgc_barrier *barrier, struct range run);
/* Asks the back end about whole chunks, adds its reports to the cards, and learns from them. */
int hot_pages_harvest(pgc_barrier *barrier, struct range within, uint64_t *cards,
		      unsigned int flags);
/* These re-arm and drop the reports: where it pays, or in the whole chunks of one run. */
int hot_pages_resume(pgc_barrier *barrier, const uint64_t *next_cards);
int hot_pages_watch(pgc_barrier *barrier, struct range run);

/*
 * The audit: a card that changes between `remember` and `compare` must be set at `check`. Revoked
 * pages are compared as they go and remembered as they return: what lies between is excused.
 * Until it is opened, the other calls do nothing.
 */
int audit_open(pgc_barrier *barrier);
void audit_forget(pgc_barrier *barrier, struct range range);
void audit_remember(pgc_barrier *barrier, struct range pages);
void audit_compare(pgc_barrier *barrier, struct range pages);
void audit_check(pgc_barrier *barrier, struct range pages, uint64_t *cards);
