/* SPDX-License-Identifier: MIT */
/* A range with a barrier on it, for cases that run in a process of their own. */
#pragma once
#include <pagegc/barrier.h>

#include "base/bitmap.h"
#include "cli/check.h"
#include "os/os.h"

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

struct barrier_case {
	const char *title;
	void (*body)(void);
};

#define BARRIER_CASE(function)                         \
	{                                              \
		.title = #function, .body = (function) \
	}

long page_faults(void);
