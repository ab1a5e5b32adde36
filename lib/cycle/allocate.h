/* SPDX-License-Identifier: MIT */
/*
 * Allocation past the thread's own memory, and the collections that it or the program asks for. The
 * caller is attached, and holds no lock.
 */
#pragma once
#include "cycle/collector.h"

/* Reserves the heap, as sizing_choose has said. Returns 0, or -1 through fail(). */
int open_space(const struct collector *chosen);
/* Whether a heap of cells is due for a young collection. A hint without the heap lock. */
bool cell_young_is_due(void);

/* For a request that the space's `take` has not served. Returns NULL through fail(). */
void *allocate(struct request *request);

/*
 * Returns whether the binding allowed it. A thorough collection also gives all free memory back to
 * the kernel.
 */
bool collect_now(enum scope scope, const char *cause);
/* The same for one that the program has not asked for. */
bool collect_unasked(enum scope scope, const char *cause);
/* A full collection that keeps nothing for soft references. */
void collect_as_last_resort(const char *cause);
/* A collection and then `job`, in one world_exclusive: nothing is allocated in between. */
void collect_and_run(enum scope scope, const char *cause, void (*job)(void *argument),
		     void *argument);
