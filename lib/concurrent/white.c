// SPDX-License-Identifier: MIT
#include "concurrent/white.h"
#include "concurrent/recent.h"
#include "heap/cards.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "thread/workers.h"

#define HEAD_KINDS (KIND(REGION_OLD) | KIND(REGION_LARGE))

static struct region_walk painting, disarming, freeing;

static void whiten(struct region *region)
{
	struct range words = region_words(region);
	uint64_t *white = heap.white, *starts = heap.starts;

	/*
	 * First: an allocation sets its start bit and then adds its bytes, so an object that is
	 * missed here is counted there. One that both see counts twice, which does no harm.
	 */
	__atomic_exchange_n(&region->live, 0, __ATOMIC_SEQ_CST);
	region->marked = 0;
	region->was_whitened = true;
	if (region->kind == REGION_LARGE)
		bitmap_set(white, granule_of(large_object_of(region)));
	else
		for (size_t word = words.start; word < words.end; word++)
			white[word] = READ_ONCE(starts[word]);
}

static void whiten_if_chosen(struct region *region)
{
	region->marked = 0;
	if (!region->was_whitened)
		return;
	/* First: all that it holds by now turns white, and so is scanned whole if it is reached. */
	cards_unnote(&cycle_cards, region_range(region));
	whiten(region);
}

void white_begin(bool only_recent)
{
	ASSERT(heap.stage == STAGE_IDLE);
	cards_start(&cycle_cards);
	WRITE_ONCE(heap.stage, STAGE_WHITENS);
	if (only_recent)
		recent_hand_over();
	recent_forget();
	painting = (struct region_walk){ heap.regions, HEAD_KINDS,
					 only_recent ? whiten_if_chosen : whiten };
}

bool white_paint(void)
{
	return workers_walk(&painting);
}

static void forget_finalizable(struct region *region)
{
	struct range granules = region_granules(region);

	if (region->has_finalizable)
		bitmap_clear_range(heap.finalizable, granules.start, granules.end);
	region->has_finalizable = false;
}

void white_forget_finalizable(void)
{
	for_each_region(region, HEAD_KINDS)
		forget_finalizable(region);
}

static void remove_start_bits(const struct region *region)
{
	struct range words = region_words(region);
	uint64_t *white = heap.white, *starts = heap.starts;

	if (heap.is_paused) {
		for (size_t word = words.start; word < words.end; word++) {
			starts[word] &= ~white[word];
			white[word] = 0;
		}
		return;
	}
	/* The program allocates in the holes between them. The order is for object_around. */
	for (size_t word = words.start; word < words.end; word++)
		if (white[word]) {
			__atomic_fetch_and(&starts[word], ~white[word], __ATOMIC_RELAXED);
			store_release(white[word], 0);
		}
}

static void disarm(struct region *region)
{
	forget_finalizable(region);
	if (!region->was_whitened)
		return;
	if (region->kind == REGION_OLD) {
		remove_start_bits(region);
		__atomic_fetch_add(&region->live, region->marked, __ATOMIC_RELAXED);
	} else if (!heap.is_paused && is_white(heap_range(), large_object_of(region))) {
		*header_of(large_object_of(region)) = HEADER_BYTES;
	}
}

static void free_if_white(struct region *region)
{
	if (is_white(heap_range(), large_object_of(region)))
		old_free_large(region);
}

void white_begin_removal(void)
{
	store_release(heap.stage, STAGE_REMOVES);
	disarming = (struct region_walk){ heap.regions, HEAD_KINDS, disarm };
	freeing = (struct region_walk){ heap.regions, KIND(REGION_LARGE), free_if_white };
}

bool white_remove(void)
{
	return workers_walk(&disarming) && workers_walk(&freeing);
}

void white_abandon(void)
{
	heap_table_clear(heap.white, 8 * GRANULE);
	cards_stop(&cycle_cards);
}
