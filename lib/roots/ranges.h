/* SPDX-License-Identifier: MIT */
/*
 * Root ranges and static data. A range is loose at first, and read in every scan. The loose ones
 * get cards once they have lasted, if together they take long enough to read.
 */
#pragma once
#include "base/tree.h"
#include "roots/root_cards.h"

/* The caller sets `memory`. */
struct root_range {
	struct tree_node node;
	struct range memory;
	struct root_piece pieces[2]; /* the first lists it while it is loose */
	uint64_t added_after; /* a roots_epoch */
	bool has_cards;
	bool is_declared; /* static data: since the last time that the others were removed */
};

/* These three under ranges_lock. Adding returns false if another range has the same start. */
bool root_ranges_add(struct root_range *range);
/* Returns the range, or NULL. */
struct root_range *root_ranges_remove(uintptr_t start);
/* Once the heap is open. If the range would make a pause long, it gets its cards now. */
void root_ranges_prepare_one(struct root_range *range);

/*
 * Reports memory that is a root for as long as each scan comes here with it, before scan_ranges.
 * A visitor without `visit` only declares it.
 */
void scan_static_words(struct range memory, struct root_visitor *visitor);
/* The program may be about to remap such memory, so its watch cannot wait for the next scan. */
void root_ranges_forget_static(struct range memory);
/* For roots_scan. */
void scan_ranges(struct root_visitor *visitor);

/*
 * For a job, before it stops the world and after it has declared all static data: reads new and
 * written cards, which would otherwise lengthen the pause.
 */
void root_ranges_prepare(void);
