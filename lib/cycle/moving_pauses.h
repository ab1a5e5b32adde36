/* SPDX-License-Identifier: MIT */
/* The pauses of the collectors that move objects, on the terms of cycle/pauses.h. */
#pragma once
#include "cycle/pauses.h"

/*
 * Collects the young generation in the running pause, with any old regions that are flagged, and
 * sizes it anew. Returns whether every survivor found room.
 */
bool pause_evacuate(bool is_mixed, size_t wanted);

/* The same without a trace: all that is young becomes old where it is. */
void pause_tenure_in_place(void);

/* A whole pause that marks the heap, and with `compacts` closes its gaps. Returns its scope. */
enum scope pause_full(const struct collection *collection, bool compacts);

/*
 * A young collection if that will do. A full one runs instead when the promotion to be expected
 * would not fit, and afterwards when promotion has failed.
 */
enum scope collect_generations(const struct collection *collection);
