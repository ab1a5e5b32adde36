/* SPDX-License-Identifier: MIT */
/*
 * The card table. Between collections, a slot of a tracked region that points to a young object
 * either has its card remembered or will be reported by the barrier.
 */
#pragma once
#include "heap/heap.h"

struct cards {
	unsigned int shift;
	uint64_t *remembered; /* for the next young collection */
	uint64_t *dirty; /* for the running one, which clears what it scans */
};

extern struct cards cards;

bool cards_open(void);
void cards_close(void);

static inline size_t card_of(uintptr_t address)
{
	return (address - heap.base) >> cards.shift;
}

static inline void card_remember(uintptr_t slot)
{
	bitmap_set_atomic(cards.remembered, card_of(slot));
}

void cards_remember_range(struct range range);

/* One thread at a time may call the rest. */
void cards_track(struct range range);

/* Adds what the barrier saw to the remembered cards. */
void cards_harvest(void);

/* After a harvest: the remembered cards become the dirty ones. */
void cards_begin_scan(void);

/*
 * A collection that visits every slot remembers the cards itself. In between these two calls, no
 * region is tracked and the collector's stores cost no faults.
 */
void cards_suspend(void);
void cards_resume(void);
