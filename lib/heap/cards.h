/* SPDX-License-Identifier: MIT */
/*
 * Cards, and those who read them. Between collections, if a slot of a tracked region points to a
 * young object or to an eager-reclaim candidate, its card is noted for the young collection or the
 * barrier will report it.
 *
 * Every harvest goes to each reader that is recording, so none can eat a card that another needs.
 * A reader has cards in two stages: they are *noted* as they come, and *queued* once it has taken
 * them on. A scan empties the queue, so it ends however much the program writes meanwhile.
 */
#pragma once
#include "heap/heap.h"

/* A handle. Only this file and cards.c look inside. */
struct card_reader {
	uint64_t *noted_bits, *queued_bits;
	bool is_recording;
	struct card_reader *next;
};

/* The young collection. It always records, and its noted cards are called remembered. */
extern struct card_reader young_cards;
/* A young collection that has closed its nursery, and goes on beside the program. */
extern struct card_reader closed_cards;
/* The marker, and after it the remembered sets or relocation. They never run together. */
extern struct card_reader cycle_cards;

/* The tables last until heap_close. */
void cards_open(void);

/* Adds a reader, which is not yet recording. Under the heap lock, with slices excluded. */
bool cards_subscribe(struct card_reader *reader);

static inline size_t card_size(void)
{
	return (size_t)1 << heap.card_shift;
}

static inline size_t card_of(uintptr_t address)
{
	return (address - heap.base) >> heap.card_shift;
}

static inline bool cards_are_concurrent(void)
{
	return pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_CONCURRENT;
}

/* A reader that does not record has no cards. */
static inline bool cards_are_recorded(const struct card_reader *reader)
{
	return reader->is_recording;
}

/* Workers may call these at the same time. A range stands for every card that it touches. */

static inline void card_remember(uintptr_t slot)
{
	bitmap_set_atomic(young_cards.noted_bits, card_of(slot));
}

void cards_note(struct card_reader *reader, struct range range);
void cards_unnote(struct card_reader *reader, struct range range);
size_t cards_count_noted(const struct card_reader *reader, struct range range);

void cards_queue(struct card_reader *reader, struct range range);
void cards_unqueue(struct card_reader *reader, struct range range);
/* The first queued card, or an empty range. */
struct range cards_next_queued(const struct card_reader *reader, struct range range);

static inline bool cards_any_queued(const struct card_reader *reader, struct range range)
{
	return range_size(cards_next_queued(reader, range));
}

/* Up to 64 neighbouring cards that a scan has taken out of a queue; none if `bits` is 0. */
struct card_batch {
	uintptr_t base;
	uint64_t bits;
};

/* Takes the first few of *rest, which is this worker's alone and shrinks past them. */
struct card_batch cards_dequeue(struct card_reader *reader, struct range *rest, size_t most);
/* The same for workers that share all cards below `end`. *cursor starts as 0. */
struct card_batch cards_claim(struct card_reader *reader, size_t *cursor, uintptr_t end);
/* For the young collection: how many of them its last scan there had too. */
size_t cards_count_repeated(struct card_batch batch);

/* Removes the first card, and returns its address. *next is that of the second, or the same. */
static force_inline uintptr_t card_batch_pop(struct card_batch *batch, uintptr_t *next)
{
	size_t card = __builtin_ctzll(batch->bits);

	batch->bits &= batch->bits - 1;
	*next = batch->base +
		((batch->bits ? (size_t)__builtin_ctzll(batch->bits) : card) << heap.card_shift);
	return batch->base + (card << heap.card_shift);
}

/* Objects have come to lie in this part of a tracked region. For all but the young collection. */
void cards_note_arrival(struct range range);
/* A pause has stored a pointer other than by updating one. */
void cards_note_store(uintptr_t slot);

/* One thread at a time may call the rest. The first ignores regions that need no cards. */
void cards_track(struct range range);
void cards_untrack(struct range range);

/* In a pause: notes what the barrier saw for every reader. */
void cards_harvest(void);
/*
 * Later in that pause, after the program's code has run in it. The young collection gets only the
 * cards that `is_wanted` picks by their address, and none if that is NULL: so it would lose cards
 * if this were the pause's first harvest.
 */
void cards_harvest_again(bool (*is_wanted)(uintptr_t card));
/*
 * Notes for every reader what the barrier saw in these whole chunks, under the heap lock, in a
 * pause or beside the program. Without `rearm` the written pages may be reported again. Unlike
 * cards_harvest it leaves cards_end_pause nothing to do. Returns what it has covered, which may be
 * more.
 */
struct range cards_harvest_part(struct range part, bool rearm);
/* Before threads resume. The barrier may forget the pause's stores: they set their own cards. */
void cards_end_pause(void);
/* While threads run. The young collection's cards are queued, and remembered by the next pause. */
void cards_harvest_early(void);
/* The same for the next few chunks that the last pause has left open. Returns them, or nothing. */
struct range cards_rearm_next(uintptr_t from);

/*
 * After a pause's harvest, and for the rest of that pause: spares the collector's stores their
 * faults, which would also split huge pages. The second picks regions by their remembered cards.
 */
void cards_unwatch(struct range range);
void cards_unwatch_remembered(void);
/* The same for the program's stores, under the heap lock. The tracked part is noted for all. */
void cards_expect_stores(struct range range);

/* After a harvest: queues the remembered cards for this reader, whose queue is empty. */
void cards_begin_scan(struct card_reader *reader);
/* Notes the remembered cards for the other readers, as cards_harvest does. */
void cards_share_remembered(void);
void cards_end_scan(size_t scanned, size_t with_pointers, size_t busy, uint64_t ns);
/* As of then. */
size_t cards_tracked_bytes(void);

void cards_start(struct card_reader *reader);
/* Drops its cards. It need not be recording. */
void cards_stop(struct card_reader *reader);
/* Notes every tracked card. */
void cards_note_all(struct card_reader *reader);
/* Queues the noted cards in place of noting them, and returns how many there were. */
size_t cards_take(struct card_reader *reader);
/* Queues them, and leaves them noted too. */
void cards_take_copy(struct card_reader *reader);
/* Another reader will do this one's work for the cards that it has noted. */
void cards_hand_over(struct card_reader *from, struct card_reader *to);
/* And for those that are queued, as an early harvest does to the cards of every reader. */
void cards_hand_over_all(struct card_reader *from, struct card_reader *to);

/* After a harvest, in a pause that leaves nothing young. */
void cards_forget_remembered(void);

/*
 * A collection that visits every slot remembers the cards itself. In between these two calls, no
 * region is tracked and the collector's stores cost no faults.
 */
void cards_suspend(void);
void cards_resume(void);
