// SPDX-License-Identifier: MIT
/*
 * A window loses no paused time by sliding until it ends where a pause ends, so only those windows
 * need a look.
 */
#include "utilisation.h"

static struct stretch *stretch_at(struct window *window, uint64_t position)
{
	return &window->stretches[position % MAX_STRETCHES];
}

void window_add_pause(struct window *window, uint64_t begin, uint64_t end)
{
	uint64_t start = end - MIN(end, window->width);

	while (window->first < window->next && stretch_at(window, window->first)->end <= start)
		window->paused -= stretch_at(window, window->first++)->paused;

	struct stretch *last = stretch_at(window, window->next - 1);

	if (window->first == window->next ||
	    end - last->begin > window->width / GRAINS_PER_WINDOW) {
		last = stretch_at(window, window->next++);
		*last = (struct stretch){ .begin = begin };
	}
	last->end = end;
	last->paused += end - begin;
	window->paused += end - begin;

	/* The window may start inside the oldest stretch. */
	const struct stretch *oldest = stretch_at(window, window->first);
	uint64_t paused =
		window->paused - oldest->paused + MIN(oldest->paused, oldest->end - start);

	window->most_paused = MAX(window->most_paused, paused);
}

double window_utilisation(const struct window *window)
{
	return 1 - (double)MIN(window->most_paused, window->width) / window->width;
}
