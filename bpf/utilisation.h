/* SPDX-License-Identifier: MIT */
/*
 * Minimum mutator utilisation: the least share of any window of time that was left to the program.
 * It takes constant room, and errs by at most 1 / GRAINS_PER_WINDOW, downwards.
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

/* Pauses come in order and do not overlap. */
void window_add_pause(struct window *window, uint64_t begin, uint64_t end);
double window_utilisation(const struct window *window);
