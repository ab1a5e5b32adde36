/* SPDX-License-Identifier: MIT */
/* Finds the slots of dirty cards that point into the regions being collected. */
#pragma once
#include "trace/gray.h"

/* One worker's progress. It starts zeroed, but for `next_region`. */
struct card_scanner {
	struct region **next_region; /* shared by all, for region_claim */
	struct range rest; /* of the region in hand */
	size_t searched; /* start bits below this granule have been looked at */
	uintptr_t object, object_end; /* the last one found */
	uint64_t header;
	size_t cards_scanned, cards_with_pointers;
};

void card_scan_init(void);

/* Queues the slots of a few more cards, and clears those. Returns false when none are left. */
bool card_scan_step(struct card_scanner *scanner, struct gray *gray);
