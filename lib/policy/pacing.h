/* SPDX-License-Identifier: MIT */
/* When a concurrent cycle starts: in time to end before the old generation reaches its goal. */
#pragma once
#include "base/base.h"

/* Ask at each young collection at which a cycle could start. */
bool pacing_wants_cycle(size_t wanted);
/* The same, whatever marking-trigger says. */
bool pacing_needs_cycle(size_t wanted);
/* By the last such answer since marking ended; infinite if there was none. */
double pacing_ns_until_cycle(void);

/*
 * Whether the live data was measured so long ago that a program which allocates little may have
 * dropped it unnoticed. A hint without a lock.
 */
bool pacing_is_overdue(void);

void pacing_cycle_begins(void);
/* In the last pause of marking. Sizes the heap for this much live data in the old generation. */
void pacing_marking_ends(size_t traced, size_t live);
void pacing_after_full(void);

/* How long marking takes. A hint without a lock. */
double pacing_marking_ns(void);
