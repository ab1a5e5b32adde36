/* SPDX-License-Identifier: MIT */
/* A set of page numbers whose memory and walking time follow its members, not its range. */
#pragma once
#include "base/bitmap.h"
#include "os/reservation.h"

enum { PAGE_SET_LEVELS = 3 };

struct page_set {
	struct reservation *memory; /* whose pages they are */
	size_t count;
	/* levels[0] has a bit for each page. A bit above tells that one of 512 below it is set. */
	uint64_t *levels[PAGE_SET_LEVELS];
};

/* Returns 0, or -1 through fail(). A set that is all zero may be destroyed too. */
int page_set_init(struct page_set *set, struct reservation *memory);
void page_set_destroy(struct page_set *set);

/* Mapped pages from `from` up to, and without, `to`. */
void page_set_add(struct page_set *set, size_t from, size_t to);
void page_set_remove(struct page_set *set, size_t from, size_t to);
/* The first member, or `to`. */
size_t page_set_next(const struct page_set *set, size_t from, size_t to);

/* Async-signal-safe. */
static inline bool page_set_has(const struct page_set *set, size_t page)
{
	return bitmap_test(set->levels[0], page);
}
