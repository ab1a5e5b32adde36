/* SPDX-License-Identifier: MIT */
/*
 * Allocation past the thread's own memory, and the collections that it or the program asks for. The
 * caller is attached, and holds no lock.
 */
#pragma once
#include "cycle/collector.h"

/* Reserves the heap, as sizing_choose has said. Returns 0, or -1 through fail(). */
int open_space(const struct collector *chosen);

/* For a request that the space's `take` has not served. Returns NULL through fail(). */
void *allocate(struct request *request);

/* A collection that no allocation waits for. A thorough one also gives all free memory back. */
struct demand {
	enum scope scope;
	const char *cause;
	bool is_unasked; /* by the program */
	bool may_overlap; /* as in struct collection */
	bool is_last_resort; /* it keeps nothing for soft references */
	void (*sequel)(void *argument); /* if set, runs next, before anything is allocated */
	void *argument;
	bool is_met;
};

/* Both return whether the binding allowed it. */
bool collect_for(struct demand demand);
bool collect_now(enum scope scope, const char *cause);
