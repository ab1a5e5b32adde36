/* SPDX-License-Identifier: MIT */
/* The view, for back ends whose memory cannot be mapped twice: copies of the revoked pages. */
#pragma once
#include <pagegc/barrier.h>

#include "os/os.h"

/* All zero until it is opened. */
struct aside {
	char (*copies)[OS_PAGE_SIZE]; /* in the order of `pages`, so a run stays in one piece */
	bool warm;
	/* By page number. Unlike barrier->revoked, it is set only once the page has been copied. */
	uint64_t *absent;
	size_t count;
	uintptr_t pages[PGC_MAX_REVOKED];
};

/* For reads->open. Returns 0, or -1 through fail(). */
int aside_open(pgc_barrier *barrier);
/* Takes the page faults that the copies of a usual round would. It changes no contents. */
void aside_warm(struct aside *aside);

/* Starts a round. */
void aside_copy(struct aside *aside, const uintptr_t *pages, size_t count);
/* For an address in one of those pages. It serves as reads->view. */
void *aside_view(const pgc_barrier *barrier, uintptr_t address);

void aside_set_absent(pgc_barrier *barrier, struct range run, bool absent);
/* Any thread may ask, about any address. Async-signal-safe. */
bool aside_is_absent(const pgc_barrier *barrier, uintptr_t address);
