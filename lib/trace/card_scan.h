/* SPDX-License-Identifier: MIT */
/* Finds the slots of a reader's queued cards that a trace must visit. */
#pragma once
#include "heap/cards.h"
#include "trace/trace.h"

/* One worker's progress. It starts zeroed, but for the first two fields. */
struct card_scanner {
	struct card_reader *reader;
	struct region **next_region; /* shared by all, for region_claim */

	struct range rest; /* of the region in hand */
	bool is_ambiguous;
	size_t searched; /* start bits below this granule have been looked at */
	struct range object; /* the last one found */
	uint64_t header;
	struct trace_counts counts;
};

/*
 * Each takes a few more cards out of the reader's queue and queues some of their slots, or returns
 * false when no card is left. The first queues those that point into collected regions, and enters
 * those that point into other candidates in the remembered sets. The second queues those by which
 * an object that is not white points to one that is. The third queues those that point into the
 * relocation set.
 */
bool card_scan_for_evacuation(struct card_scanner *scanner, struct gray *gray);
bool card_scan_for_marking(struct card_scanner *scanner, struct gray *gray);
bool card_scan_for_relocation(struct card_scanner *scanner, struct gray *gray);

/*
 * In a background slice, after an early harvest: spares the next young collection the cards that
 * point to nothing young. Adds the cards that it scans to *count. Returns false if it had to yield.
 */
bool card_scan_refine(size_t *count);
