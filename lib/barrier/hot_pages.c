// SPDX-License-Identifier: MIT
/*
 * Pages that are dirty in every cycle should not fault in every cycle.
 *
 * A harvest either re-arms a chunk of 2 MiB or lets it rest. A resting chunk takes no second fault
 * on a page, but its report only grows. With a fault costing F scans of a page, a chunk with d
 * pages written in a cycle costs d * (F + 1) when it is re-armed, and the size of its report when
 * it rests. So it rests if enough of its written pages repeat, and wakes early once its report
 * outgrows d * (F + 1). The first rest lasts F harvests: if the chunk has gone cold, that wastes as
 * much as one more round of faults would have. Each rest that proves right doubles the next.
 *
 * Resting does not help where the written pages differ from cycle to cycle. If their faults cost
 * more than scanning all of the chunk, by measured costs, it is dense: its watch is lifted, and it
 * is reported whole without asking the back end. After each rest a few of its pages are watched for
 * as many cycles as one write costs in scans. Where faulting and scanning break even, 1 - 1/e of
 * them are written by then, so the chunk wakes if fewer than half are.
 *
 * A pause harvests without re-arming, and re-arms at its end. The collector's own stores to the
 * reported pages then take no faults, are not scanned again, and do not make a page look hot.
 *
 * None of this can lose a card: a back end reports a page until it is re-armed, and a chunk that
 * it is not asked about is reported whole, up to and including the harvest that re-arms it.
 */
#include "barrier/barrier.h"
#include "barrier/core.h"

enum {
	CHUNK_PAGES = BARRIER_CHUNK / OS_PAGE_SIZE,
	CHUNK_WORDS = CHUNK_PAGES / BITS_PER_WORD,
	MAX_STREAK = 4,
	SAMPLE_PAGES = 32,
	SHARE_SIZE = 32 * BARRIER_CHUNK,
	LEAST_SHARED_PAGES = 4 * SHARE_SIZE / OS_PAGE_SIZE,
	/* A deferred page is scanned again, and a few chunks take no time to re-arm. */
	MOST_DEFERRED_PAGES = 32,
	LEAST_DEFERRED_CHUNKS = 8,
	DEFERRED_AT_ONCE = 16,
};

struct hot_chunk {
	/* The last report that covered one cycle only, and its size. */
	uint64_t written[CHUNK_WORDS];
	uint16_t written_count;
	uint16_t open_count; /* pages that the last harvest left open, or that are new since */
	uint16_t streak; /* of rests */
	uint16_t rest; /* harvests left */
	uint16_t excess; /* faults of late, beyond those that cost as much as scanning it whole */
	uint16_t sampling; /* cycles left for which the sample is watched */
	uint8_t samples; /* taken so far; each lies elsewhere */
	bool is_dense;
	bool is_open; /* every page counts as written until the chunk is re-armed */
	bool armed; /* as a whole, since the last harvest: the next report covers one cycle */
	bool is_split; /* some of its pages have been reported without the others */
	bool is_deferred; /* the last pause has left it to a harvest to re-arm */
	bool rearm; /* the decision of this harvest */
};

int hot_pages_open(pgc_barrier *barrier)
{
	barrier->hot_report = barrier_page_bitmap(barrier);
	barrier->hot_chunks = barrier_table(barrier, 8 * sizeof(struct hot_chunk), BARRIER_CHUNK);
	if (!barrier->hot_report || !barrier->hot_chunks)
		return fail(ENOMEM, "no address space for the barrier's tables");
	return 0;
}

static size_t rearmed_page_cost(const pgc_barrier *barrier)
{
	return barrier->spares_scans ? 2 : barrier->backend->fault_cost + 1;
}

static size_t measured_page_cost(const pgc_barrier *barrier)
{
	return barrier->spares_scans ? rearmed_page_cost(barrier) : costs_of_written_page(barrier);
}

static void begin_rest(const pgc_barrier *barrier, struct hot_chunk *chunk)
{
	chunk->streak = min_size(chunk->streak + 1, MAX_STREAK);
	chunk->rest = barrier->backend->fault_cost << (chunk->streak - 1);
}

static void wake(struct hot_chunk *chunk)
{
	chunk->streak = chunk->rest = 0;
	chunk->is_dense = false;
}

void hot_pages_track(pgc_barrier *barrier, struct range pages)
{
	size_t page = barrier_page(barrier, pages.start), end = barrier_page(barrier, pages.end);

	for (size_t next; page < end; page = next) {
		next = min_size(align_up(page + 1, CHUNK_PAGES), end);

		struct hot_chunk *chunk = &barrier->hot_chunks[page / CHUNK_PAGES];
		size_t added = next - page - bitmap_count(barrier->tracked.levels[0], page, next);

		if (!added)
			continue;
		chunk->open_count = min_size(chunk->open_count + added, CHUNK_PAGES);
		chunk->armed = false;
		if (!chunk->is_dense &&
		    chunk->open_count > chunk->written_count * rearmed_page_cost(barrier))
			wake(chunk);
	}
}

void hot_pages_untrack(pgc_barrier *barrier, struct range run)
{
	size_t end = barrier_page(barrier, run.end);

	for (size_t i = barrier_page(barrier, run.start) / CHUNK_PAGES; i * CHUNK_PAGES < end; i++)
		if (!bitmap_count(barrier->tracked.levels[0], i * CHUNK_PAGES,
				  (i + 1) * CHUNK_PAGES))
			barrier->hot_chunks[i] = (struct hot_chunk){ 0 };
}

/* The first chunk from `index` on that has a tracked page `within`, or SIZE_MAX. */
static no_inline size_t search_chunk(const pgc_barrier *barrier, size_t index, struct range within)
{
	uintptr_t from = max_size(barrier->base + index * BARRIER_CHUNK, within.start);
	uintptr_t page =
		from < within.end ? page_set_next(&barrier->tracked, from, within.end) : within.end;

	return page < within.end ? (page - barrier->base) / BARRIER_CHUNK : SIZE_MAX;
}

/* The same. Every pause makes several passes, and tracked chunks mostly follow each other. */
static inline size_t next_chunk(const pgc_barrier *barrier, size_t index, struct range within)
{
	uintptr_t start = barrier->base + index * BARRIER_CHUNK;

	if (range_contains(within, start) &&
	    bitmap_test(barrier->tracked.levels[0], index * CHUNK_PAGES))
		return index;
	return search_chunk(barrier, index, within);
}

#define for_each_chunk(index, barrier, within)                                   \
	for (size_t index = next_chunk(barrier, 0, within); (index) != SIZE_MAX; \
	     (index) = next_chunk(barrier, (index) + 1, within))

size_t barrier_open_pages(const pgc_barrier *barrier, uintptr_t address)
{
	return barrier->hot_chunks[(address - barrier->base) / BARRIER_CHUNK].open_count;
}

bool barrier_is_split(const pgc_barrier *barrier, uintptr_t address)
{
	return barrier->hot_chunks &&
	       barrier->hot_chunks[(address - barrier->base) / BARRIER_CHUNK].is_split;
}

/* Tracked pages that are set in the caller's bitmap, which may end inside the last chunk. */
static size_t count_set(const pgc_barrier *barrier, size_t index, const uint64_t *cards)
{
	const uint64_t *tracked = barrier->tracked.levels[0];
	size_t count = 0;

	for (size_t word = index * CHUNK_WORDS; word < (index + 1) * CHUNK_WORDS; word++)
		count += tracked[word] && cards[word] ?
				 __builtin_popcountll(cards[word] & tracked[word]) :
				 0;
	return count;
}

static bool should_rearm(const pgc_barrier *barrier, size_t index, const uint64_t *cards)
{
	const struct hot_chunk *chunk = &barrier->hot_chunks[index];

	if (barrier->is_plain)
		return true;
	/* After a rest, expect another: checking then costs one round of faults, not two. */
	if (chunk->is_dense || chunk->rest || (chunk->armed && chunk->streak))
		return false;

	/* The caller scans preset pages anyway, and stores to them. */
	size_t preset = count_set(barrier, index, cards);
	size_t expected = chunk->armed ? chunk->written_count : chunk->open_count;

	return !preset || preset * rearmed_page_cost(barrier) < expected;
}

static bool needs_walk(const struct hot_chunk *chunk)
{
	return chunk->rearm || !chunk->is_open;
}

/* Few calls: one for each stretch of a run whose chunks were decided alike. */
static int harvest_run(pgc_barrier *barrier, struct range run, bool only_to_rearm)
{
	const struct hot_chunk *chunks = barrier->hot_chunks;
	size_t page = barrier_page(barrier, run.start), end = barrier_page(barrier, run.end);

	while (page < end) {
		bool rearm = chunks[page / CHUNK_PAGES].rearm;
		bool walks = needs_walk(&chunks[page / CHUNK_PAGES]);
		struct range part = { .start = barrier_address(barrier, page) };

		while (page < end && chunks[page / CHUNK_PAGES].rearm == rearm &&
		       needs_walk(&chunks[page / CHUNK_PAGES]) == walks)
			page = min_size(align_up(page + 1, CHUNK_PAGES), end);
		part.end = barrier_address(barrier, page);
		if (walks && (rearm || !only_to_rearm) &&
		    barrier->backend->harvest(barrier, part, barrier->hot_report, rearm))
			return -1;
	}
	return 0;
}

struct shared_harvest {
	pgc_barrier *barrier;
	struct range rest;
	bool has_failed;
};

static void harvest_shares(unsigned int worker, void *argument)
{
	struct shared_harvest *harvest = argument;
	pgc_barrier *barrier = harvest->barrier;

	(void)worker;
	for (uintptr_t start; (start = __atomic_fetch_add(&harvest->rest.start, SHARE_SIZE,
							  __ATOMIC_RELAXED)) < harvest->rest.end;) {
		struct range share =
			range_overlap((struct range){ start, start + SHARE_SIZE }, barrier->range);

		for_each_tracked_run(run, barrier, share)
			if (harvest_run(barrier, run, false))
				WRITE_ONCE(harvest->has_failed, true);
	}
}

/* It re-arms nothing, so after a failure it can be done again, by a thread that tells why. */
static bool try_sharing(pgc_barrier *barrier, struct range within, unsigned int flags)
{
	struct shared_harvest harvest = {
		barrier,
		.rest = { barrier->base + align_down(within.start - barrier->base, BARRIER_CHUNK),
			  within.end }
	};

	if (!barrier->share || !barrier->backend->reports_in_parallel ||
	    flags != PGC_HARVEST_PAUSE || within.end != barrier->range.end ||
	    barrier->tracked.count < LEAST_SHARED_PAGES)
		return false;
	barrier->share(harvest_shares, &harvest);
	return !harvest.has_failed;
}

static int ask_backend(pgc_barrier *barrier, struct range within, unsigned int flags,
		       bool only_to_rearm)
{
	if (CALL_IF_ANY(barrier, harvest_begin))
		return -1;
	if (!try_sharing(barrier, within, flags))
		for_each_tracked_run(run, barrier, within)
			if (harvest_run(barrier, run, only_to_rearm))
				return -1;
	return CALL_IF_ANY(barrier, harvest_end, flags);
}

struct tally {
	size_t reported;
	size_t repeated; /* of those: written last time too, or preset */
	size_t preset;
};

static bool is_blank(const uint64_t *words)
{
	uint64_t any = 0;

	for (size_t i = 0; i < CHUNK_WORDS; i++)
		any |= words[i];
	return !any;
}

/* Moves a chunk's report to the caller's bitmap. */
static struct tally deliver(pgc_barrier *barrier, size_t index, uint64_t *cards)
{
	struct hot_chunk *chunk = &barrier->hot_chunks[index];
	struct tally tally = { 0 };

	if (chunk->is_open)
		bitmap_set_range(barrier->hot_report, index * CHUNK_PAGES,
				 (index + 1) * CHUNK_PAGES);
	if (!chunk->written_count && is_blank(&barrier->hot_report[index * CHUNK_WORDS]))
		return tally;
	for (size_t i = 0, word = index * CHUNK_WORDS; i < CHUNK_WORDS; i++, word++) {
		uint64_t report = barrier->hot_report[word] & barrier->tracked.levels[0][word];

		if (report) {
			tally.reported += __builtin_popcountll(report);
			tally.repeated +=
				__builtin_popcountll(report & (chunk->written[i] | cards[word]));
			tally.preset += __builtin_popcountll(report & cards[word]);
			cards[word] |= report;
		}
		barrier->hot_report[word] = 0;
		if (chunk->armed)
			chunk->written[i] = report;
	}
	return tally;
}

/*
 * How many of the reported pages are not written regularly. Of r pages drawn at random from those
 * and the u clean ones, r * u / (r + u) are new, and the others repeat by chance.
 */
static size_t count_scattered(struct tally tally)
{
	size_t fresh = tally.reported - tally.repeated, clean = CHUNK_PAGES - tally.reported;

	return fresh < clean ? min_size(fresh * clean / (clean - fresh), tally.reported) :
			       tally.reported;
}

/*
 * One report proves nothing, as the stores may be streaming through. Either they come back to the
 * same pages about as often as chance has it, or they have cost more than one pass can.
 */
static bool proves_dense(const pgc_barrier *barrier, struct hot_chunk *chunk, struct tally tally)
{
	size_t faults = count_scattered(tally);
	size_t affordable = (CHUNK_PAGES - tally.reported + faults) / measured_page_cost(barrier);
	size_t by_chance = tally.reported * chunk->written_count / CHUNK_PAGES;
	size_t repeated = tally.repeated - tally.preset;

	chunk->excess = min_size(max_size(chunk->excess + faults, affordable) - affordable,
				 CHUNK_PAGES + 1);
	return faults >= affordable &&
	       (chunk->excess > CHUNK_PAGES || (repeated > 1 && 2 * repeated >= by_chance));
}

static void learn(const pgc_barrier *barrier, struct hot_chunk *chunk, struct tally tally)
{
	size_t page_cost = rearmed_page_cost(barrier);

	if (chunk->armed) {
		size_t scattered = count_scattered(tally), regular = tally.reported - scattered;
		/* One repeat among others may be chance. */
		bool hot = tally.repeated == CHUNK_PAGES ||
			   (regular && (regular - 1) * page_cost >= scattered);

		chunk->is_dense = !barrier->is_plain && proves_dense(barrier, chunk, tally);
		chunk->written_count = tally.reported;
		chunk->sampling = 0;
		if (hot || chunk->is_dense)
			begin_rest(barrier, chunk);
		else
			wake(chunk);
	} else if (chunk->is_dense) {
		return;
	} else if (tally.reported - tally.preset > chunk->written_count * page_cost) {
		wake(chunk);
	} else if (chunk->rest) {
		chunk->rest--;
	}
}

/* A page that is reported, and was not open, has taken a fault. */
static void note_report(pgc_barrier *barrier, struct hot_chunk *chunk, size_t reported)
{
	if (barrier->backend->silent_faults && reported > chunk->open_count)
		barrier->counters.faults += reported - chunk->open_count;
	chunk->is_split |= chunk->armed && reported && reported < CHUNK_PAGES;
	chunk->is_deferred = false;
	chunk->armed = chunk->rearm;
	chunk->open_count = chunk->rearm ? 0 : reported;
	chunk->is_open = !chunk->rearm && (chunk->is_open || reported == CHUNK_PAGES);
}

static struct range pages_at(const pgc_barrier *barrier, size_t first, size_t count)
{
	return (struct range){ barrier_address(barrier, first),
			       barrier_address(barrier, first + count) };
}

/* The back end may forget what it has seen, so the chunk must count as written first. */
static int lift_watch(pgc_barrier *barrier, size_t index)
{
	struct range all = pages_at(barrier, index * CHUNK_PAGES, CHUNK_PAGES);

	barrier->hot_chunks[index].is_open = true;
	barrier->hot_chunks[index].open_count = CHUNK_PAGES;
	page_set_remove(&barrier->tracked, all);

	int result = CALL_IF_ANY(barrier, untrack, all);

	page_set_add(&barrier->tracked, all);
	return result;
}

/* Returns how many pages of an open chunk's sample were written, or -1. */
static ptrdiff_t harvest_sample(pgc_barrier *barrier, size_t index, bool rearm)
{
	/* An odd stride visits every place. */
	size_t first = index * CHUNK_PAGES +
		       (size_t)barrier->hot_chunks[index].samples * 7 * SAMPLE_PAGES % CHUNK_PAGES;

	if (CALL_IF_ANY(barrier, harvest_begin) ||
	    barrier->backend->harvest(barrier, pages_at(barrier, first, SAMPLE_PAGES),
				      barrier->hot_report, rearm) ||
	    CALL_IF_ANY(barrier, harvest_end, 0))
		return -1;

	size_t written = bitmap_count(barrier->hot_report, first, first + SAMPLE_PAGES);

	bitmap_clear_range(barrier->hot_report, first, first + SAMPLE_PAGES);
	return (ptrdiff_t)written;
}

static int judge_sample(pgc_barrier *barrier, size_t index)
{
	struct hot_chunk *chunk = &barrier->hot_chunks[index];
	ptrdiff_t written = harvest_sample(barrier, index, false);

	if (written < 0)
		return -1;
	if (barrier->backend->silent_faults)
		barrier->counters.faults += written;
	chunk->samples++;
	if (written >= SAMPLE_PAGES / 2) {
		begin_rest(barrier, chunk);
	} else {
		chunk->excess = 0;
		wake(chunk);
	}
	return 0;
}

/* Once a cycle. */
static int tend_if_dense(pgc_barrier *barrier, size_t index)
{
	struct hot_chunk *chunk = &barrier->hot_chunks[index];
	size_t first = index * CHUNK_PAGES;

	if (!chunk->is_dense || chunk->armed)
		return 0;
	if (bitmap_count(barrier->tracked.levels[0], first, first + CHUNK_PAGES) < CHUNK_PAGES ||
	    (barrier->spares_scans &&
	     chunk->written_count * rearmed_page_cost(barrier) < CHUNK_PAGES)) {
		/* It may still rest. */
		chunk->is_dense = false;
		return 0;
	}
	if (!chunk->is_open)
		return lift_watch(barrier, index);
	if (chunk->sampling)
		return --chunk->sampling ? 0 : judge_sample(barrier, index);
	if (chunk->rest && --chunk->rest)
		return 0;
	chunk->sampling = measured_page_cost(barrier);
	return harvest_sample(barrier, index, true) < 0 ? -1 : 0;
}

int hot_pages_harvest(pgc_barrier *barrier, struct range within, uint64_t *cards,
		      unsigned int flags)
{
	for_each_chunk(i, barrier, within)
		barrier->hot_chunks[i].rearm =
			flags ? flags == PGC_HARVEST_REARM : should_rearm(barrier, i, cards);
	if (ask_backend(barrier, within, flags, false))
		return -1;
	for_each_chunk(i, barrier, within) {
		struct hot_chunk *chunk = &barrier->hot_chunks[i];
		struct tally tally = deliver(barrier, i, cards);
		/* With nothing to visit here, the end of a pause need not look again. */
		bool stays_armed = chunk->armed && !count_set(barrier, i, cards);

		learn(barrier, chunk, tally);
		note_report(barrier, chunk, tally.reported);
		chunk->armed |= stays_armed;
		if (!flags && tend_if_dense(barrier, i))
			return -1;
	}
	return 0;
}

/* The chunks that were chosen for it, all of which lie `within`. */
static int rearm(pgc_barrier *barrier, struct range within)
{
	if (ask_backend(barrier, within, 0, true))
		return -1;
	for_each_chunk(i, barrier, within) {
		size_t first = i * CHUNK_PAGES, end = first + CHUNK_PAGES;

		if (!barrier->hot_chunks[i].rearm)
			continue;
		note_report(barrier, &barrier->hot_chunks[i],
			    bitmap_count(barrier->hot_report, first, end));
		bitmap_clear_range(barrier->hot_report, first, end);
	}
	return 0;
}

static bool suits_deferring(const struct hot_chunk *chunk)
{
	return chunk->rearm && chunk->is_split && chunk->open_count <= MOST_DEFERRED_PAGES;
}

static void defer_rearming(pgc_barrier *barrier)
{
	struct hot_chunk *chunks = barrier->hot_chunks;

	for_each_chunk(i, barrier, barrier->range) {
		chunks[i].is_deferred = suits_deferring(&chunks[i]);
		chunks[i].rearm &= !chunks[i].is_deferred;
	}
}

struct range barrier_next_deferred(const pgc_barrier *barrier, uintptr_t from)
{
	struct range within = range_overlap((struct range){ from, UINTPTR_MAX }, barrier->range);
	const struct hot_chunk *chunks = barrier->hot_chunks;
	struct range run = { 0 };
	size_t count = 0;

	if (!barrier->has_deferred)
		return run;
	for_each_chunk(i, barrier, within) {
		uintptr_t start = barrier->base + i * BARRIER_CHUNK;

		/* One that is open on purpose must stay so. */
		if (count == DEFERRED_AT_ONCE ||
		    (count && !chunks[i].is_deferred && !chunks[i].armed))
			break;
		if (chunks[i].is_deferred)
			run = (struct range){ count++ ? run.start : start, start + BARRIER_CHUNK };
	}
	return run;
}

int hot_pages_resume(pgc_barrier *barrier, const uint64_t *next_cards)
{
	struct hot_chunk *chunks = barrier->hot_chunks;
	size_t chosen = 0, suited = 0;

	for_each_chunk(i, barrier, barrier->range) {
		if (tend_if_dense(barrier, i))
			return -1;
		chunks[i].rearm = !chunks[i].armed && should_rearm(barrier, i, next_cards);
		chosen += chunks[i].rearm;
		suited += suits_deferring(&chunks[i]);
	}
	barrier->has_deferred = barrier->may_defer && suited >= LEAST_DEFERRED_CHUNKS;
	if (barrier->has_deferred)
		defer_rearming(barrier);
	return chosen ? rearm(barrier, barrier->range) : 0;
}

int hot_pages_watch(pgc_barrier *barrier, struct range run)
{
	size_t first = barrier_page(barrier, run.start), end = barrier_page(barrier, run.end);

	for_each_chunk(i, barrier, run)
		barrier->hot_chunks[i].rearm =
			i * CHUNK_PAGES >= first && (i + 1) * CHUNK_PAGES <= end;
	return rearm(barrier, run);
}
