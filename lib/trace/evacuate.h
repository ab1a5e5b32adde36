/* SPDX-License-Identifier: MIT */
/*
 * A young collection's steps, in order. Objects that roots and dirty cards reach are copied to the
 * survivor space or promoted. One that is pinned, or for which there is no room, stays where it is.
 */
#pragma once
#include "event/event.h"
#include "trace/trace.h"

struct evacuation {
	/* The caller sets these three. */
	unsigned int tenuring_threshold;
	size_t eden_bytes, survivor_bytes;

	size_t bytes_by_age[AGE_COUNT]; /* now in the survivor space */
	size_t promoted;
	size_t survived_again; /* what was copied and had been copied before */
	size_t cards_scanned, cards_with_pointers;
	bool survivors_overflowed, promotion_failed;

	bool moving;
	struct region *next_card_region;
};

/* `young_range` is what young_begin_collection returned. */
void evacuate_pin_roots(struct evacuation *evacuation, struct range young_range,
			root_source *roots);
/* Cards have been harvested. */
void evacuate_reachable(struct evacuation *evacuation);
/* Frees the collected regions, and settles those in which objects stayed. */
void evacuate_finish(struct evacuation *evacuation);
