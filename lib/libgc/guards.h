/* SPDX-License-Identifier: MIT */
/*
 * The cell of a GC_debug_ object: a header that ends in a guard, the program's bytes, a guard in
 * the next whole word, and one in the cell's last word. Guards depend on the cell's address, and
 * either outer one tells such a cell from a plain one.
 *
 * Guards are written and read under the heap lock, so no pause sees half of them. Once there are
 * any, all kinds are cleared, so no cell inherits those of a dead one.
 */
#pragma once
#include "base/base.h"

struct debug_header {
	const char *file;
	intptr_t line;
	size_t size;
	uintptr_t guard;
};

enum guard_state { UNGUARDED, GUARDED, GUARDED_AND_FREED };

/* Whether the program has made any such object. */
extern bool has_guards;

static inline void *body_of(uintptr_t cell)
{
	return (struct debug_header *)cell + 1;
}

/* The least cell for an object of this size, or SIZE_MAX. */
size_t guarded_size(size_t size);
/* The largest object for this cell. */
size_t guarded_capacity(struct range cell);

/* The rest need the heap lock. */

void guards_begin(void);
void guards_write(struct range cell, struct debug_header header);
/* Fills the object with a pattern. Only its header is kept. */
void guards_mark_freed(struct range cell);
void guards_erase(struct range cell);

enum guard_state guard_state(struct range cell);
/* For a cell in one of the two guarded states: a word that the program has overwritten, or 0. */
uintptr_t guards_find_overwrite(struct range cell);

/* By whole words, as the marker may be reading them. */
void fill_words(struct range words, uintptr_t value);
