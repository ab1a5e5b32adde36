/* SPDX-License-Identifier: MIT */
/*
 * Picks the objects that the allocation profile samples.
 *
 * Points are strewn at random over the bytes that a thread allocates, as a Poisson process, and an
 * object is sampled if it covers one. Its chance then depends on nothing but its size. A space ends
 * each cursor before the next point, so inline allocation knows nothing of this. Such a process has
 * no memory: the points of bytes that are never used can be dropped, and a distance be drawn anew
 * at any moment that does not depend on it.
 */
#pragma once
#include "base/base.h"

/* The mean distance between points, or 0 while nothing is sampled. Changes under the heap lock. */
extern size_t sample_interval;

extern __thread struct sampler {
	size_t distance; /* to the next point, from the end of what the thread's cursors have */
	size_t interval; /* for which that was drawn */
	bool is_due; /* the object that is being made is a sample */
} sampler;

static inline bool sampler_is_on(void)
{
	return unlikely(READ_ONCE(sample_interval));
}

void sampler_draw(void);

/* Moves over so many bytes, and returns how many of them come before a point. */
size_t sampler_pass(size_t bytes);

/* The same if they all do. It may decline for another reason, and then has no effect. */
static force_inline bool sampler_skip(size_t bytes)
{
	if (unlikely(bytes > sampler.distance || sampler.interval != READ_ONCE(sample_interval)))
		return false;
	sampler.distance -= bytes;
	return true;
}

/* For an object that no cursor has had. */
static inline void sampler_pass_object(size_t size)
{
	sampler.is_due |= sampler_pass(size) < size;
}

/* How many objects of this size one sample stands for. */
double sampler_weight(size_t size, size_t interval);
