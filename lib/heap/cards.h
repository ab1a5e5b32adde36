/* SPDX-License-Identifier: MIT */
/*
 * The card tables. Between collections, if a slot of a tracked region points to a young object or
 * to a large one on probation, its card is remembered or the barrier will report it.
 *
 * Every harvest goes to each table that is in use, so no reader can eat a card that another needs.
 */
#pragma once
#include "heap/heap.h"

struct cards {
	unsigned int shift;
	size_t tracked; /* how many there were at the last scan */
	uint64_t *remembered; /* for the next young collection */
	uint64_t *dirty; /* for the running one, which clears what it scans; or harvested early */
	uint64_t *seen; /* what collections last scanned there, to tell which cards repeat */

	/* For the marker, and after it for the remembered sets. Both are clear unless recording. */
	bool recording;
	uint64_t *changed; /* written by the program or by a collection */
	uint64_t *pending; /* taken from `changed`, and still to be scanned */
};

extern struct cards cards;

/* The tables last until heap_close. */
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

static inline void cards_set(uint64_t *table, struct range range)
{
	bitmap_set_range(table, card_of(range.start), card_of(range.end - 1) + 1);
}

/* Objects have come to lie in this part of a tracked region. */
static inline void cards_note_arrival(struct range range)
{
	if (cards.recording)
		cards_set(cards.changed, range);
}

/* A pause has stored a pointer other than by updating one. */
void cards_note_store(uintptr_t slot);

/* One thread at a time may call the rest. */
void cards_track(struct range range);
void cards_untrack(struct range range);

/* In a pause: adds what the barrier saw to the remembered cards, and to the changed ones. */
void cards_harvest(void);
/* Before threads resume. The barrier may forget the pause's stores: they set their own cards. */
void cards_end_pause(void);
/* While threads run: the same, but remembering waits for that pause. */
void cards_harvest_early(void);

/*
 * After a pause's harvest, and for the rest of that pause: spares the collector's stores their
 * faults, which would also split huge pages. The second picks regions by their remembered cards.
 */
void cards_unwatch(struct range range);
void cards_unwatch_remembered(void);

/* After a harvest: the remembered cards become the dirty ones. */
void cards_begin_scan(void);
void cards_end_scan(size_t scanned, size_t with_pointers, size_t busy);

void cards_start_recording(void);
void cards_stop_recording(void);
void cards_change_all(void);
/* Moves the changed cards to another table, and returns how many there were. */
size_t cards_take_changed(uint64_t *into);
void cards_copy_changed(uint64_t *into);

/* After a harvest, in a pause that leaves nothing young. */
void cards_forget_remembered(void);

/*
 * A collection that visits every slot remembers the cards itself. In between these two calls, no
 * region is tracked and the collector's stores cost no faults.
 */
void cards_suspend(void);
void cards_resume(void);
