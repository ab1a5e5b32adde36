/* SPDX-License-Identifier: MIT */
/*
 * Harvests and scans the cards of cells beside the program, until little is left for a pause.
 * Each round has only what was written during the one before, so they shrink for as long as the
 * scan is faster than the program's stores.
 */
#pragma once
#include "heap/cards.h"

struct rounds {
	struct card_reader *reader;
	/* Empties the reader's queue, and all that follows from it. False if it had to yield. */
	bool (*trace)(void);

	/* The rest starts as zero. */
	unsigned int count;
	size_t harvested, part_size; /* the first is an offset in the heap */
	bool is_tracing;
	uint64_t began_ns;
	uint32_t began_at; /* a value of heap.collections */
	uint64_t last_ns; /* that the last round took, if no pause came in it */
};

/* One slice. Returns whether it is time for the pause; a later call then starts anew. */
bool rounds_run(struct rounds *rounds);
/* In that pause: queues the cards that are left. Their pages stay open. */
void rounds_take_rest(struct card_reader *reader);
