/* SPDX-License-Identifier: MIT */
/* The pair rule: what a group of values, which one function may combine, can point to. */
#pragma once
#include "roots/roots.h"
#include "roots/hidden/unwind_profile.h"

enum { PAIRS_MAX_VALUES = 512, PAIRS_WAITING_BITS = 6, PAIRS_WINDOWED_SIZE = 32 * KIB };

/* Holds addresses of objects, so it must lie where no root is looked for. */
struct pairs {
	struct root_visitor *visitor;
	intptr_t start, end; /* the visitor's bounds */
	unsigned int shift; /* 0, except while sums are taken for narrow references */
	bool is_incomplete; /* some group could not be tried in full */
	size_t value_count;
	/* Ascending and distinct, with room for each to be decoded by every shift. */
	intptr_t values[(1 + NARROW_SHIFT) * PAIRS_MAX_VALUES];
	uint64_t taken; /* a bit for each place of `waiting` */
	struct range waiting[1 << PAIRS_WAITING_BITS]; /* not yet reported */
};

void pairs_begin(struct pairs *pairs, struct root_visitor *visitor);
/* For a group's registers and named slots, which always fit. */
void pairs_add(struct pairs *pairs, uintptr_t value);
/*
 * A wide group also gets what any code may do: each scale that an address can hold, subtraction,
 * and every near constant. `profile` may then be NULL. The words of `memory` are values too; it is
 * empty unless only registers were added.
 */
void pairs_end_group(struct pairs *pairs, const struct profile *profile, bool is_wide,
		     struct range memory);
/* Reports what is left. Returns whether every pair of every group was tried. */
bool pairs_end(struct pairs *pairs);
