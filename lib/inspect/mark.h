/* SPDX-License-Identifier: MIT */
/* What is alive in inspect/graph.h, in memory that does not depend on the graph's shape. */
#pragma once
#include "heap/walk.h"

/* What overflows waits in a bitmap. Each pass over that follows a full stack, so there are few. */
enum { MARK_STACK_SLOTS = 1 << 18 };

/*
 * The set of all that roots reach, also by soft references and ephemerons; or NULL through fail().
 * It takes two bits for each granule, and a few words for each ephemeron.
 */
uint64_t *graph_mark(void);
/* In address order. */
void graph_each_in(const uint64_t *set, object_visitor *visit, void *argument);
/* Both. Returns 0, or -1 through fail(). */
int graph_each_live(object_visitor *visit, void *argument);
