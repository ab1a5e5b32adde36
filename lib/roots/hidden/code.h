/* SPDX-License-Identifier: MIT */
/* What machine code shows of how a function uses its frame and makes its addresses. */
#pragma once
#include "base/base.h"

/* Of one instruction. What does not apply is 0. */
struct code_facts {
	uintptr_t target; /* of a direct jump */
	bool may_leave; /* by a call, a jump or a return */
	bool returns;
	bool realigns; /* puts the frame at no fixed distance from the frame pointer */

	enum {
		ACCESS_NONE,
		ACCESS_STORE, /* replaces one whole word */
		ACCESS_OTHER, /* reads or writes no more than `size` bytes */
		ACCESS_ADDRESS, /* makes a pointer, or indexes an array */
	} access; /* to the frame, at `offset` */
	intptr_t offset;
	size_t size;
	size_t vector_size; /* that it moves there, if that is a word or more */
	bool uses_word, loads_half_word; /* there */

	bool steps_in_place;
	unsigned int factor; /* multiplies a word by this, below 32, and perhaps then by a scale */
	intptr_t step; /* adds this constant to a word */
	intptr_t displacement; /* reaches memory this far from a computed address */
	intptr_t indexed_displacement; /* the same, from a base plus an index */
	/* Adds a word, times this constant, to another, or prepares to: in an address, and not. */
	intptr_t index_scale, scale;
};

/*
 * Takes one instruction off `code`. Offsets in the frame count from the register with the DWARF
 * number `base`, which is sp or the frame pointer. Returns false if it is not understood.
 */
bool code_next(struct range *code, unsigned int base, struct code_facts *facts);
