/* SPDX-License-Identifier: MIT */
/*
 * The overhead limit, after HotSpot's. A slow leak never quite fills the heap: each collection
 * frees a little less than the last, and the program crawls. So an allocation fails when, period
 * after period, the heap is nearly full, collections take most of the time, and the live data
 * grows. This is a model alone: the caller measures, under the heap lock.
 */
#pragma once
#include "base/base.h"

struct overhead {
	/* The running period. It ends when its collections have done enough work. */
	uint64_t began_ns, paused_ns, work_ns;
	unsigned int strikes; /* periods of thrashing in which the live data grew to a record */
	size_t last_live, struck_live; /* after the last period of thrashing, and the last strike */
};

/* Only then do collections count. Otherwise the caller zeroes the model. */
bool overhead_is_tight(size_t used, size_t limit);
/* A collection that an allocation waited for, and the CPU time of the process meanwhile. */
void overhead_add(struct overhead *overhead, uint64_t began_ns, uint64_t ended_ns, uint64_t cpu_ns);

/* Whether a period of thrashing waits for overhead_judge. */
bool overhead_is_suspected(const struct overhead *overhead);
/* Ends that period, with what a full collection has just found. Returns whether to refuse. */
bool overhead_judge(struct overhead *overhead, size_t live, size_t limit);
/* After that, and another full collection: whether the refusal stands. */
bool overhead_persists(const struct overhead *overhead, size_t live);
