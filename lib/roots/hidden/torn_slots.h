/* SPDX-License-Identifier: MIT */
/*
 * A slot that is half overwritten may point into the heap, but to no object. A collector that
 * trusts slots must not see that, so for the length of a pause it points to its own object.
 */
#pragma once
#include "roots/roots.h"

/* Returns 0, or -1 through fail(). */
int torn_slots_init(void);

/*
 * Hides each such slot in the word at any aligned `address`, and reports its object. Call it while
 * roots are scanned: the slot may have been queued, but not followed.
 */
void torn_slots_hide(uintptr_t address, struct root_visitor *visitor);
/* Gives a copy of `memory` the values that the program will see. */
void torn_slots_reveal(uintptr_t *copy, struct range memory);
/* At the end of a pause, with the barrier armed. */
void torn_slots_restore(void);
