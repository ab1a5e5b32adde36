/* SPDX-License-Identifier: MIT */
/*
 * The sampled objects that may still be alive, for the allocation profile. Unlike an identity, a
 * sample may be of any object, and does not keep it from relocation.
 */
#pragma once
#include "weak/notes.h"

enum { MAX_SAMPLES = 1 << 20 };

/* An entry whose object is 0 has been removed. */
extern struct notes samples;

/* Under the heap lock. The first returns false if there is no room. */
bool samples_add(uintptr_t object, uint64_t note);
void samples_clear(void);

/* A bit for each hash of an address that may have a sample; NULL while none can. */
extern const uint64_t *samples_filter;

void samples_search_and_remove(uintptr_t cell);

/* With no lock: the program gives up a cell, whose memory another object may get at once. */
static inline void samples_remove(uintptr_t cell)
{
	if (unlikely(READ_ONCE(samples_filter)))
		samples_search_and_remove(cell);
}

/* The same under the heap lock. */
void samples_remove_locked(uintptr_t cell);

/* As those of notes.h. */
void samples_process(const struct reachability *trace);
void samples_settle(void);
bool samples_drop_white(size_t *left);
