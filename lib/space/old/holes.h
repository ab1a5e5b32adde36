/* SPDX-License-Identifier: MIT */
/*
 * Free lists of holes, by size. The caller does the locking. A small hole holds its own link. From
 * WIDE_HOLE on, links are in a table, because a store to a watched page would dirty a card and
 * split a huge page.
 */
#pragma once
#include "heap/object.h"

enum { HOLE_CLASSES = 48 };

struct holes {
	uint64_t nonempty; /* a bit for each class */
	size_t bytes;
	uintptr_t first[HOLE_CLASSES], last[HOLE_CLASSES];
};

/* Holes are whole granules, placed like cells. An empty one is ignored. */
void holes_add(struct holes *holes, struct range hole);
/* No hole may have been taken from the second, since that does not keep its `last`. */
void holes_merge(struct holes *into, const struct holes *from);

/*
 * Removes one of the smallest holes of at least `size` bytes; the result is empty if there is none.
 * Unless `thorough`, it takes constant time and may overlook a hole that barely fits.
 */
struct range holes_take(struct holes *holes, size_t size, bool thorough);
