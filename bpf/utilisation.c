// SPDX-License-Identifier: MIT
/*
 * A window loses no paused time by sliding until it ends where a pause ends, so only those windows
 * need a look.
 */
#include "utilisation.h"

#include <string.h>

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

void utilisation_init(struct utilisation *utilisation)
{
	uint64_t width = MILLISECOND;

	for (size_t i = 0; i < WINDOW_COUNT; i++, width *= 10)
		utilisation->windows[i].width = width;
}

/* Puts `room` unset intervals in the place of those from `first` up to `next`. */
static void splice_pending(struct utilisation *utilisation, size_t first, size_t next, size_t room)
{
	size_t later = utilisation->pending_count - next;

	memmove(utilisation->pending + first + room, utilisation->pending + next,
		later * sizeof(struct interval));
	utilisation->pending_count = first + room + later;
}

static void settle(struct utilisation *utilisation, size_t count)
{
	for (const struct interval *each = utilisation->pending;
	     each < utilisation->pending + count; each++) {
		for (size_t i = 0; i < WINDOW_COUNT; i++)
			window_add_pause(&utilisation->windows[i], each->begin, each->end);
		utilisation->settled = each->end;
	}
	splice_pending(utilisation, 0, count, 0);
}

void utilisation_add(struct utilisation *utilisation, uint64_t begin, uint64_t end)
{
	struct interval *pending = utilisation->pending;

	if (utilisation->pending_count == MAX_PENDING)
		settle(utilisation, MAX_PENDING / 2);
	begin = MAX(begin, utilisation->settled);
	if (begin >= end)
		return;

	size_t next = utilisation->pending_count, first;

	while (next && pending[next - 1].begin > end)
		next--;
	for (first = next; first && pending[first - 1].end >= begin; first--) {
		begin = MIN(begin, pending[first - 1].begin);
		end = MAX(end, pending[first - 1].end);
	}
	splice_pending(utilisation, first, next, 1);
	pending[first] = (struct interval){ begin, end };
}

void utilisation_finish(struct utilisation *utilisation)
{
	settle(utilisation, utilisation->pending_count);
}
