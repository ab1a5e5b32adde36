/* SPDX-License-Identifier: MIT */
/* What machine code shows of how a function makes its addresses. */
#pragma once
#include "base/base.h"

enum code_fact {
	CODE_SLOT, /* loads or stores a word at this offset in its frame */
	CODE_HALF_SLOT, /* loads half a word there */
	CODE_VECTOR_SLOT, /* moves a vector whose first or last word lies there */
	CODE_REALIGNS, /* puts its frame at no fixed distance from the frame pointer */
	CODE_DISPLACEMENT, /* reaches memory this far from a computed address */
	CODE_INDEXED_DISPLACEMENT, /* the same, from a base plus an index */
	CODE_STEP, /* adds this constant to a word */
	CODE_STRIDE, /* the same, in place */
	CODE_SCALE, /* adds a word, times this constant, to another; or prepares to */
	CODE_FACTOR, /* multiplies a word by this, below 32, and perhaps then by a scale */
	CODE_RETURN,
	CODE_JUMP, /* may go on at this address */
};

struct code_visitor {
	void (*visit)(struct code_visitor *visitor, enum code_fact fact, intptr_t number);
};

/*
 * Reports the facts of each instruction. Offsets in the frame count from the register with the
 * DWARF number `base`, which is sp or the frame pointer. Returns false if some of `code` is not
 * understood.
 */
bool code_survey(struct range code, unsigned int base, struct code_visitor *visitor);

/* What one instruction does with its frame. */
struct frame_access {
	enum {
		ACCESS_NONE,
		ACCESS_STORE, /* replaces one whole word */
		ACCESS_OTHER, /* reads or writes no more than `size` bytes */
		ACCESS_ADDRESS, /* makes a pointer, or indexes an array */
	} kind;
	intptr_t offset;
	size_t size;
	bool may_leave; /* by a call, a jump or a return */
	uintptr_t target; /* of a direct jump, or 0 */
};

/* Takes one instruction off `code`. `base` and the result are as for code_survey. */
bool code_next_access(struct range *code, unsigned int base, struct frame_access *access);
