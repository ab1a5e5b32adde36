/* SPDX-License-Identifier: MIT */
/* A set of pages whose memory and walking time follow its members, not its range. */
#pragma once
#include <pagegc/barrier.h>

#include "base/bitmap.h"
#include "os/os.h"

enum { PAGE_SET_LEVELS = 3 };

struct page_set {
	uintptr_t base;
	size_t count;
	/* levels[0] has a bit for each page. A bit above tells that one of 512 below it is set. */
	uint64_t *levels[PAGE_SET_LEVELS];
};

/* For pages of the barrier, which owns the tables. Returns 0, or -1 through fail(). */
int page_set_open(struct page_set *set, pgc_barrier *barrier);

/* All addresses and ranges are of whole, mapped pages. */
void page_set_add(struct page_set *set, struct range pages);
void page_set_remove(struct page_set *set, struct range pages);
/* The first member between two addresses, or `to`. */
uintptr_t page_set_next(const struct page_set *set, uintptr_t from, uintptr_t to);
/* The run of members that starts there. It is empty if there is none. */
struct range page_set_next_run(const struct page_set *set, uintptr_t from, uintptr_t to);
