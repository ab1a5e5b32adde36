// SPDX-License-Identifier: MIT
#include "concurrent/recent.h"
#include "heap/cards.h"
#include "heap/regions.h"

#include <errno.h>

static struct card_reader recent_cards;
static size_t bytes;

int recent_open(void)
{
	return cards_subscribe(&recent_cards) ? 0 : fail(ENOMEM, "no memory for a card table");
}

void recent_add_young(void)
{
	cards_start(&recent_cards);
	cards_share_remembered();
	for_each_region(region, YOUNG_KINDS) {
		region->is_recent = true;
		bytes += heap.region_size;
	}
}

size_t recent_bytes(void)
{
	return bytes;
}

void recent_hand_over(void)
{
	for_each_region(region, OLD_KINDS)
		region->was_whitened = region->is_recent;
	cards_hand_over_all(&recent_cards, &cycle_cards);
}

void recent_forget(void)
{
	if (!cards_are_recorded(&recent_cards))
		return;
	for_each_region(region, KIND(REGION_OLD))
		region->is_recent = false;
	cards_stop(&recent_cards);
	bytes = 0;
}
