// SPDX-License-Identifier: MIT
/*
 * Pages that are dirty in every cycle should not fault in every cycle.
 *
 * A harvest either re-arms a chunk of 2 MiB or lets it rest. A resting chunk takes no second fault
 * on a page, but its report only grows. With a fault costing F scans of a page, a chunk with d
 * pages written in a cycle costs d * (F + 1) when it is re-armed, and the size of its report when
 * it rests. So it rests if enough of its written pages repeat, for twice as long each time that
 * this proves true, and wakes early once its report outgrows d * (F + 1).
 *
 * None of this can lose a card: a back end reports a page until it is re-armed.
 */
#include "barrier/core.h"

#include <errno.h>

enum {
	CHUNK_PAGES = 512,
	CHUNK_WORDS = CHUNK_PAGES / BITS_PER_WORD,
	MAX_STREAK = 6, /* a rest lasts 1 << streak harvests */
};

struct chunk {
	/* The last report that covered one cycle only, and its size. */
	uint64_t written[CHUNK_WORDS];
	uint16_t written_count;
	uint16_t open_count; /* pages that the last harvest left open, or that are new since */
	uint8_t streak, rest;
	bool armed; /* by the last harvest, as a whole */
	bool rearm; /* the decision of this harvest */
};

struct hot_pages {
	uint64_t *report;
	size_t mapped_size;
	struct chunk chunks[];
};

int hot_pages_open(pgc_barrier *barrier)
{
	size_t count = align_up(barrier->tracked.capacity, CHUNK_PAGES) / CHUNK_PAGES;
	size_t size = sizeof(struct hot_pages) + count * (sizeof(struct chunk) + CHUNK_PAGES / 8);
	struct hot_pages *hot = os_map(size);

	if (!hot)
		return fail(ENOMEM, "no address space for the barrier's tables");
	hot->report = (uint64_t *)&hot->chunks[count];
	hot->mapped_size = size;
	barrier->hot = hot;
	return 0;
}

void hot_pages_close(pgc_barrier *barrier)
{
	if (barrier->hot)
		os_unmap(barrier->hot, barrier->hot->mapped_size);
}

static size_t tracked_in_chunk(const pgc_barrier *barrier, size_t index)
{
	return bitmap_count(barrier->tracked.levels[0], index * CHUNK_PAGES,
			    (index + 1) * CHUNK_PAGES);
}

void hot_pages_track(pgc_barrier *barrier, struct range run)
{
	size_t page = barrier_page(barrier, run.start), end = barrier_page(barrier, run.end);

	while (page < end) {
		struct chunk *chunk = &barrier->hot->chunks[page / CHUNK_PAGES];
		size_t next = min_size(align_up(page + 1, CHUNK_PAGES), end);

		chunk->open_count = min_size(chunk->open_count + next - page, CHUNK_PAGES);
		chunk->armed = false;
		page = next;
	}
}

void hot_pages_untrack(pgc_barrier *barrier, struct range run)
{
	size_t end = barrier_page(barrier, run.end);

	for (size_t i = barrier_page(barrier, run.start) / CHUNK_PAGES; i * CHUNK_PAGES < end; i++)
		if (!tracked_in_chunk(barrier, i))
			barrier->hot->chunks[i] = (struct chunk){ 0 };
}

/* The first chunk from `index` on that has a tracked page, or SIZE_MAX. */
static size_t next_chunk(const pgc_barrier *barrier, size_t index)
{
	size_t limit = barrier->tracked.capacity;
	size_t page = page_set_next(&barrier->tracked, index * CHUNK_PAGES, limit);

	return page < limit ? page / CHUNK_PAGES : SIZE_MAX;
}

/* One word of the caller's bitmap, which may end inside the last chunk. */
static uint64_t preset_word(const pgc_barrier *barrier, const uint64_t *cards, size_t word)
{
	uint64_t tracked = barrier->tracked.levels[0][word];

	return tracked ? cards[word] & tracked : 0;
}

static bool should_rearm(const pgc_barrier *barrier, size_t index, const uint64_t *cards)
{
	const struct chunk *chunk = &barrier->hot->chunks[index];
	size_t preset = 0;

	if (chunk->rest)
		return false;
	for (size_t i = 0; i < CHUNK_WORDS; i++)
		preset +=
			__builtin_popcountll(preset_word(barrier, cards, index * CHUNK_WORDS + i));

	/* The caller scans preset pages anyway, and is about to store to them. */
	size_t expected = chunk->armed ? chunk->written_count : chunk->open_count;

	return !preset || preset * (barrier->backend->fault_cost + 1) < expected;
}

/* Few calls: one for each stretch of a run whose chunks were decided alike. */
static int harvest_run(pgc_barrier *barrier, struct range run)
{
	const struct chunk *chunks = barrier->hot->chunks;
	size_t page = barrier_page(barrier, run.start), end = barrier_page(barrier, run.end);

	while (page < end) {
		bool rearm = chunks[page / CHUNK_PAGES].rearm;
		struct range part = { .start = barrier_address(barrier, page) };

		while (page < end && chunks[page / CHUNK_PAGES].rearm == rearm)
			page = min_size(align_up(page + 1, CHUNK_PAGES), end);
		part.end = barrier_address(barrier, page);
		if (barrier->backend->harvest(barrier, part, barrier->hot->report, rearm))
			return -1;
	}
	return 0;
}

struct tally {
	size_t reported;
	size_t repeated; /* of those: written last time too, or preset */
	size_t preset;
};

/* Moves a chunk's report to the caller's bitmap. */
static struct tally deliver(pgc_barrier *barrier, size_t index, uint64_t *cards)
{
	struct chunk *chunk = &barrier->hot->chunks[index];
	struct tally tally = { 0 };

	for (size_t i = 0, word = index * CHUNK_WORDS; i < CHUNK_WORDS; i++, word++) {
		uint64_t report = barrier->hot->report[word] & barrier->tracked.levels[0][word];

		if (report) {
			tally.reported += __builtin_popcountll(report);
			tally.repeated +=
				__builtin_popcountll(report & (chunk->written[i] | cards[word]));
			tally.preset += __builtin_popcountll(report & cards[word]);
			cards[word] |= report;
		}
		barrier->hot->report[word] = 0;
		if (chunk->armed)
			chunk->written[i] = report;
	}
	return tally;
}

static void learn(struct chunk *chunk, struct tally tally, size_t rearmed_page_cost)
{
	if (chunk->armed) {
		bool hot = tally.repeated && tally.repeated * rearmed_page_cost >= tally.reported;

		chunk->written_count = tally.reported;
		chunk->streak = hot ? min_size(chunk->streak + 1, MAX_STREAK) : 0;
		chunk->rest = hot ? 1 << chunk->streak : 0;
	} else if (chunk->rearm) {
		/* A rest is over. Expect the same again, so that checking costs one round of
		 * faults. */
		chunk->rest = chunk->streak > 0;
	} else if (tally.reported - tally.preset > chunk->written_count * rearmed_page_cost) {
		chunk->streak = chunk->rest = 0;
	} else if (chunk->rest) {
		chunk->rest--;
	}
	chunk->armed = chunk->rearm;
	chunk->open_count = chunk->rearm ? 0 : tally.reported;
}

int hot_pages_collect(pgc_barrier *barrier, const uint64_t *cards, unsigned int flags)
{
	struct chunk *chunks = barrier->hot->chunks;
	bool rearm_all = flags & PGC_HARVEST_REARM;

	for (size_t i = next_chunk(barrier, 0); i != SIZE_MAX; i = next_chunk(barrier, i + 1))
		chunks[i].rearm = rearm_all || should_rearm(barrier, i, cards);
	for_each_tracked_run(run, barrier, barrier->range)
		if (harvest_run(barrier, run))
			return -1;
	return 0;
}

void hot_pages_deliver(pgc_barrier *barrier, uint64_t *cards)
{
	struct chunk *chunks = barrier->hot->chunks;

	for (size_t i = next_chunk(barrier, 0); i != SIZE_MAX; i = next_chunk(barrier, i + 1)) {
		struct tally tally = deliver(barrier, i, cards);

		if (barrier->backend->silent_faults && tally.reported > chunks[i].open_count)
			barrier->counters.faults += tally.reported - chunks[i].open_count;
		learn(&chunks[i], tally, barrier->backend->fault_cost + 1);
	}
}
