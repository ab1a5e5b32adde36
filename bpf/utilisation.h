/* SPDX-License-Identifier: MIT */
/*
 * Minimum mutator utilisation: the least share of any window of time that was left to the program.
 * It takes constant room, and errs by at most 1 / GRAINS_PER_WINDOW, downwards.
 *
 * Time is not left to the program if a pause, a stall or a barrier wait holds up any of its
 * threads.
 */
#pragma once
#include "common.h"

/* Any two neighbouring stretches span a grain, so no window meets more than this many. */
enum { GRAINS_PER_WINDOW = 250, MAX_STRETCHES = 2 * GRAINS_PER_WINDOW + 4 };

/* One pause, or several that lie within a grain. */
struct stretch {
	uint64_t begin, end, paused;
};

/* Zeroed but for its width, it is empty. */
struct window {
	uint64_t width;
	uint64_t most_paused;
	uint64_t paused; /* in the stretches from `first` up to `next` */
	uint64_t first, next;
	struct stretch stretches[MAX_STRETCHES];
};

enum { WINDOW_COUNT = 5, MAX_PENDING = 1024 };

/* Waits overlap each other and pauses, so all are merged before the windows get them. */
struct utilisation {
	struct window windows[WINDOW_COUNT];
	uint64_t settled; /* the windows have all that lies before this */
	size_t pending_count;
	struct interval {
		uint64_t begin, end;
	} pending[MAX_PENDING]; /* in order, and apart */
};

/* Of a zeroed one. Its windows are from 1 ms to 10 s wide. */
void utilisation_init(struct utilisation *utilisation);
/* In any order, but only the part counts that follows all but the last MAX_PENDING / 2. */
void utilisation_add(struct utilisation *utilisation, uint64_t begin, uint64_t end);
/* Call it before reading the windows. */
void utilisation_finish(struct utilisation *utilisation);

/* Pauses come in order and do not overlap. */
void window_add_pause(struct window *window, uint64_t begin, uint64_t end);
double window_utilisation(const struct window *window);
