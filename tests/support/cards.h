/* SPDX-License-Identifier: MIT */
/* A range with a barrier on it. The bed_ calls are for a child process. */
#pragma once
#include <pagegc/barrier.h>

#include "base/bitmap.h"
#include "os/os.h"
#include "support/child.h"

#include <sys/types.h>

struct bed {
	pgc_barrier *barrier;
	uintptr_t *words;
	size_t pages;
	uint64_t *cards;
	size_t cards_size;
};

/* Untouched and untracked. */
struct bed bed_open(const char *barrier, size_t pages);
/* Tracked, clean and on small pages, with 1 in the first word of each page. */
struct bed bed_armed(const char *barrier, size_t pages);

bool bed_can(const struct bed *bed, unsigned int capability);
uintptr_t *bed_page(const struct bed *bed, size_t page);
/* Into a cleared bitmap. Returns the number of cards. */
size_t bed_harvest(struct bed *bed, unsigned int flags);
bool bed_reported(const struct bed *bed, const void *address);
/* fork(), with or without the steps that pthread_atfork would take. */
pid_t bed_fork(struct bed *bed, bool announced);

/* Leaves the reason in pgc_error(). */
bool have_barrier(const char *name);
/*
 * Skips the test if the barrier is missing, but fails it where that barrier must run: on the host
 * for none, mprotect and software, and in the 6.12 guest for all others.
 */
void need_barrier(const char *name);

struct barrier_case {
	const char *title;
	void (*body)(void);
};

#define BARRIER_CASE(function)                         \
	{                                              \
		.title = #function, .body = (function) \
	}

/* A group of tests, each a call of `run`, or as need_barrier. Returns the number of failures. */
int run_on_barrier(const char *name, const struct barrier_case *cases, size_t count,
		   void (*run)(const char *name, void (*body)(void)));

long page_faults(void);
