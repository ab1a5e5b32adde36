/* SPDX-License-Identifier: MIT */
/*
 * Ephemerons and soft references that wait for a trace to reach an object, in chains by that
 * object's hash. Each is looked at again only when an object of its chain is reached, which makes
 * the time linear however they depend on each other.
 */
#pragma once
#include "weak/references.h"

struct waiters {
	uint32_t *buckets;
	unsigned int bucket_bits;
	uint32_t ready; /* the chain of those that have been woken */
	size_t count; /* in the buckets */
};

/* A chain links entries of references_list through their notes, by indexes plus 1. */
static inline void chain_push(uint32_t *chain, size_t index)
{
	references_list.entries[index].note = *chain;
	WRITE_ONCE(*chain, index + 1);
}

static inline size_t chain_pop(uint32_t *chain)
{
	size_t index = *chain - 1;

	WRITE_ONCE(*chain, references_list.entries[index].note);
	return index;
}

/* For so many entries. */
static inline unsigned int waiters_bucket_bits(size_t entries)
{
	enum { MIN_BUCKET_BITS = 12 };

	return max_size(floor_log2(entries | 1) + 1, MIN_BUCKET_BITS);
}

static inline uint32_t *waiters_bucket(const struct waiters *waiters, uintptr_t object)
{
	return &waiters->buckets[hash_word(object, waiters->bucket_bits)];
}

static inline void waiters_add(struct waiters *waiters, size_t index, uintptr_t object)
{
	chain_push(waiters_bucket(waiters, object), index);
	waiters->count++;
}

static inline void waiters_wake(struct waiters *waiters, uintptr_t object)
{
	for (uint32_t *bucket = waiters_bucket(waiters, object); *bucket;) {
		chain_push(&waiters->ready, chain_pop(bucket));
		WRITE_ONCE(waiters->count, waiters->count - 1);
	}
}
