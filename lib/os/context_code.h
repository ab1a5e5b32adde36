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
