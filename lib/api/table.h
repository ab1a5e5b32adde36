/* SPDX-License-Identifier: MIT */
#pragma once
#include "weak/references.h"

struct pgc_table {
	/* Pointer slots. */
	struct pgc_ref **buckets; /* chains of ephemerons, linked by their `data` */
	struct pgc_queue *cleared;

	uint64_t (*hash)(const void *key);
	bool (*equal)(const void *key, const void *other);
	size_t count;
	unsigned int bucket_bits;
	unsigned int refused_bits; /* what the last resizing found no room for, or 0 */
	unsigned int forks; /* that the process had come through, when the lock was made */
	pthread_mutex_t lock; /* whoever holds it or waits for it pins the table */
};

/* Both under the heap lock. */
void tables_fork_prepare(void);
void tables_fork_child(void);
