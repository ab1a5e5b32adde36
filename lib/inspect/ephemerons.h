/* SPDX-License-Identifier: MIT */
/* For a walk of the graph: the ephemerons whose keys it has yet to see. All zero is empty. */
#pragma once
#include "os/array.h"

struct waiting_value {
	uintptr_t key, value;
	size_t next; /* an index plus 1, as in a bucket */
};

struct ephemerons {
	ARRAY_OF(struct waiting_value) waiters; /* in chains by the key's hash */
	size_t *buckets;
	unsigned int bucket_bits;
};

/* Returns false if there is no memory. */
bool ephemerons_add(struct ephemerons *table, uintptr_t key, uintptr_t value);
/* Removes one value that waits for this key, and returns it; or 0. */
uintptr_t ephemerons_take(struct ephemerons *table, uintptr_t key);
void ephemerons_free(struct ephemerons *table);
