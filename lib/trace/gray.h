/* SPDX-License-Identifier: MIT */
/*
 * The work of a trace: packed slots whose targets are still to be visited.
 *
 * Each worker has a private stack, which costs no atomic operations, and offers its oldest entries
 * for stealing while another worker is hungry. Stacks are bounded: a slot that does not fit gets a
 * bit in heap.overflow. A slot may be queued more than once.
 */
#pragma once
#include "heap/object.h"
#include "os/spinlock.h"

/* An entry with this bit is the rest of a large object, from that address on. */
#define GRAY_REST ((uintptr_t)1)
#define LARGE_PIECE (32 * KIB)

enum { GRAY_CAPACITY = 128 * 1024, GRAY_OFFER = 256 };

struct gray {
	uintptr_t *bottom, *top;
	struct range wanted; /* only slots that point here are queued */
	void (*spill)(uintptr_t slot); /* if set, it takes the place of heap.overflow */

	struct {
		struct spinlock lock;
		size_t count;
		uintptr_t entries[GRAY_OFFER];
	} cache_aligned offer;

	uintptr_t entries[GRAY_CAPACITY];
};

/* How many workers are looking for work. */
extern struct gray_hunger {
	unsigned int workers;
} cache_aligned gray_hunger;

/* Returns 0, or -1 through fail(). */
int gray_init(void);

/* Starts a trace, and returns worker 0's stack. That worker has joined. */
struct gray *gray_begin(struct range wanted);
/* The same for a trace that may be interrupted by others, which need the overflow bits. */
struct gray *gray_begin_spilling(struct range wanted, void (*spill)(uintptr_t slot));
/* Between jobs: worker 0 takes the last trace further. Its stack keeps what it has. */
struct gray *gray_rejoin(void);
/* A worker's first step in the job. It must then call gray_find_work until that returns false. */
struct gray *gray_join(unsigned int worker);

/* Refills an empty stack. Returns false when no worker has work left. */
bool gray_find_work(struct gray *gray);

/* Puts some of the oldest entries where others can steal them. The last offer must be gone. */
void gray_offer(struct gray *gray);

/* Makes room in a full stack, or else records the slot as overflow. */
void gray_push_slow(struct gray *gray, uintptr_t slot);

static inline void gray_push(struct gray *gray, uintptr_t slot)
{
	if (likely(gray->top < gray->entries + GRAY_CAPACITY))
		*gray->top++ = slot;
	else
		gray_push_slow(gray, slot);
}

/* Queues an object's slots; those of a large one a piece at a time. */
void gray_scan(struct gray *gray, uintptr_t object, uint64_t header);
void gray_scan_rest(struct gray *gray, uintptr_t from);
