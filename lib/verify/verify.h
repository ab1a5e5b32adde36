/* SPDX-License-Identifier: MIT */
/*
 * verify=1: checks the whole heap around a collection, with no code of trace/. It aborts with a
 * description of the first fault. The world is stopped.
 */
#pragma once
#include "roots/roots.h"

/* After a harvest: checks every object, slot and card, and takes a digest of what is reachable. */
void verify_before(void);

/*
 * Repeats the roots that verify_before saw. The collection must use these: blocked threads may
 * change the real ones, and the two would then disagree about what is alive.
 */
bool verify_roots(struct root_visitor *visitor);

/* The same checks; and the roots' objects are in place, and what they reach is unchanged. */
void verify_after(void);
