/* SPDX-License-Identifier: MIT */
/* The allocation profile: what the sampler's objects stand for, by site, in all and still alive. */
#pragma once
#include "inspect/sites.h"

/* What profile_write begins with. So many of struct code_file follow, and then of struct site. */
struct profile_head {
	uint64_t interval, duration_ns;
	uint64_t unfollowed; /* samples that are in the totals, but found no room among the live */
	uint64_t file_count, site_count;
};

/* Under the heap lock, while the sampler is off, and on. The first may fail(). */
int profile_start(size_t interval);
void profile_stop(void);

/*
 * When sampler.is_due, which it clears. The caller holds no lock, and keeps the new object, or has
 * none. Its stack begins at `callers_sp`, unless that is 0.
 */
void profile_record(uintptr_t object, uintptr_t callers_sp);
/* On the same terms: a cell has changed its size in place, and counts as a new object. */
void profile_resize(uintptr_t cell);

/* A job for snapshot_run. */
int profile_write(int fd, void *unused);
