// SPDX-License-Identifier: MIT
#include "roots/root_cards.h"

#include "barrier/page_watch.h"
#include "base/bitmap.h"
#include "base/tree.h"
#include "heap/heap.h"
#include "roots/cache.h"
#include "roots/scan.h"
#include "roots/sift.h"
#include "roots/words.h"

#define CHUNK_SIZE OS_HUGE_PAGE_SIZE

enum { CHUNK_PAGES = CHUNK_SIZE / OS_PAGE_SIZE, CHUNK_WORDS = CHUNK_PAGES / BITS_PER_WORD };

/* To read a page of numbers; more for one with pointers, and for each piece. */
enum { PAGE_NS = PAGE_SCAN_NS, POINTERS_NS = 300, PIECE_NS = 10 };
/* A fault, with the protecting and caching that follow it. */
enum { FAULT_NS = 1800, WORTH_WATCHING_NS = 4000 };

/* A chunk with some heat rests for up to 2 to half that power pauses. */
enum { HEAT_STEP = 4, RESTING_HEAT = 5, MAX_HEAT = 16 };
/* For so many scans after a write, a chunk is harvested before the pause too. */
enum { RECENT_SCANS = 8 };

struct chunk {
	struct tree_node node; /* in `chunks` */
	uintptr_t start;
	struct page_watch watch; /* from the first covered page to the last */
	bool is_armed; /* then each covered page is protected and cached, or stale */
	unsigned int heat;
	uint64_t rests_until; /* a roots_epoch */
	size_t written; /* pages, since the last scan */
	unsigned int recent_scans;
	size_t covered_count, piece_count;
	struct chunk *next_armed;
	uint64_t covered[CHUNK_WORDS], stale[CHUNK_WORDS], cached[CHUNK_WORDS];
	/* By page. Most of these are never touched. */
	uint32_t whole_ranges[CHUNK_PAGES];
	struct root_piece *pieces[CHUNK_PAGES];
	struct root_cache caches[CHUNK_PAGES];
};

static struct tree chunks = { .compare = compare_keys };
static size_t covered_pages; /* in all of them */

struct root_cards_probe root_cards_probe;

static struct chunk *chunk_at(uintptr_t address)
{
	struct {
		struct tree_node node;
		uintptr_t start;
	} key = { .start = align_down(address, CHUNK_SIZE) };

	return tree_find(&chunks, &key);
}

static size_t page_in_chunk(uintptr_t address)
{
	return address % CHUNK_SIZE / OS_PAGE_SIZE;
}

static uintptr_t address_in(const struct chunk *chunk, size_t page)
{
	return chunk->start + page * OS_PAGE_SIZE;
}

static struct range covered_span(const struct chunk *chunk)
{
	return (struct range){ address_in(chunk, bitmap_next_set(chunk->covered, 0, CHUNK_PAGES)),
			       address_in(chunk,
					  bitmap_last_set(chunk->covered, 0, CHUNK_PAGES) + 1) };
}

uint64_t root_cards_reading_ns(struct range memory)
{
	return PIECE_NS + range_size(memory) / WORD * PAGE_NS / (OS_PAGE_SIZE / WORD);
}

static uint64_t reading_ns(const struct chunk *chunk)
{
	return chunk->covered_count * PAGE_NS + chunk->piece_count * PIECE_NS;
}

static void drop_cache(struct chunk *chunk, size_t page)
{
	if (bitmap_test(chunk->cached, page))
		root_cache_drop(&chunk->caches[page]);
	bitmap_clear(chunk->cached, page);
}

/* The caches of a chunk that is not armed are a replay's, and never out of date. */
static void disarm(struct chunk *chunk)
{
	if (!chunk->is_armed)
		return;
	for_each_set_bit(page, chunk->cached, 0, CHUNK_PAGES)
		drop_cache(chunk, page);
	chunk->is_armed = false;
}

static void warm(struct chunk *chunk)
{
	chunk->heat = min_size(chunk->heat + HEAT_STEP, MAX_HEAT);
}

/* Chunks wake together, since each new watch costs a look at all mappings. */
static void rest(struct chunk *chunk)
{
	disarm(chunk);
	chunk->rests_until = align_up(roots_epoch() + 1, (size_t)1 << chunk->heat / 2);
}

static void give_up_watch(struct chunk *chunk)
{
	page_watch_stop(heap.barrier, &chunk->watch);
	warm(chunk);
	rest(chunk);
}

/* With `change` 1 or -1: a range on the page has come or gone. */
static void cover(struct chunk *chunk, struct range part, struct root_piece *piece, int change)
{
	size_t page = page_in_chunk(part.start);

	if (range_size(part) == OS_PAGE_SIZE) {
		chunk->whole_ranges[page] += change;
	} else if (change > 0) {
		piece->memory = part;
		root_piece_link(piece, &chunk->pieces[page]);
		chunk->piece_count++;
	} else {
		root_piece_unlink(piece);
		chunk->piece_count--;
	}
	drop_cache(chunk, page);
	bitmap_set(chunk->stale, page);

	bool is_covered = change > 0 || chunk->whole_ranges[page] || chunk->pieces[page];

	covered_pages += is_covered - bitmap_test(chunk->covered, page);
	chunk->covered_count += is_covered - bitmap_test(chunk->covered, page);
	(is_covered ? bitmap_set : bitmap_clear)(chunk->covered, page);
}

/* The watch ends at once, so that the program gets its mappings back as they were. */
static void settle(struct chunk *chunk)
{
	if (!chunk->covered_count) {
		page_watch_stop(heap.barrier, &chunk->watch);
		tree_remove(&chunks, chunk);
		os_unmap(chunk, sizeof(*chunk));
	} else if (chunk->watch.pages.end) {
		struct range span = covered_span(chunk);

		if (span.start != chunk->watch.pages.start || span.end != chunk->watch.pages.end)
			give_up_watch(chunk);
	}
}

static void cover_range(struct range memory, struct root_piece ends[2], int change)
{
	for (uintptr_t at = memory.start; at < memory.end;) {
		struct chunk *chunk = chunk_at(at);

		while (at < min_size(memory.end, chunk->start + CHUNK_SIZE)) {
			uintptr_t end = min_size(memory.end, align_up(at + 1, OS_PAGE_SIZE));

			cover(chunk, (struct range){ at, end }, &ends[at != memory.start], change);
			at = end;
		}
		settle(chunk);
	}
}

bool root_cards_add(struct range memory, struct root_piece ends[2])
{
	const uintptr_t first = align_down(memory.start, CHUNK_SIZE);

	for (uintptr_t at = first; at < memory.end; at += CHUNK_SIZE) {
		struct chunk *chunk;

		if (chunk_at(at))
			continue;
		if (!(chunk = os_map(sizeof(*chunk)))) {
			for (uintptr_t made = first; made < at; made += CHUNK_SIZE)
				settle(chunk_at(made));
			return false;
		}
		chunk->start = at;
		tree_add(&chunks, chunk);
	}
	cover_range(memory, ends, 1);
	return true;
}

void root_cards_remove(struct range memory, struct root_piece ends[2])
{
	cover_range(memory, ends, -1);
}

static void count_reads(const struct chunk *chunk, size_t pages)
{
	if (range_contains(root_cards_probe.chunks, chunk->start))
		root_cards_probe.pages_read += pages;
}

static void scan_pieces(void *first, void *visitor)
{
	for (const struct root_piece *piece = first; piece; piece = piece->next)
		scan_words(piece->memory, visitor);
}

static void scan_page(struct chunk *chunk, size_t page, struct root_visitor *visitor)
{
	uintptr_t start = address_in(chunk, page);

	if (!chunk->whole_ranges[page]) {
		scan_pieces(chunk->pieces[page], visitor);
	} else if (visitor->leaves_cached) {
		root_cache_leave_page(&chunk->caches[page], start);
		bitmap_set(chunk->cached, page);
	} else if (!sift_later(start, visitor)) {
		scan_words((struct range){ start, start + OS_PAGE_SIZE }, visitor);
	}
}

/* Returns false if the page must be read again. `visitor` is as for root_cache_fill. */
static bool cache_page(struct chunk *chunk, size_t page, struct root_visitor *visitor)
{
	struct root_cache *cache = &chunk->caches[page];
	bool is_kept = true;

	drop_cache(chunk, page);
	if (chunk->whole_ranges[page]) {
		if (root_cache_fill_page(cache, address_in(chunk, page)))
			bitmap_set(chunk->cached, page);
	} else if ((is_kept = root_cache_fill(cache, scan_pieces, chunk->pieces[page], visitor))) {
		if (cache->count)
			bitmap_set(chunk->cached, page);
		else
			root_cache_drop(cache);
	}
	return is_kept;
}

static void cache_stale_pages(struct chunk *chunk, struct root_visitor *visitor)
{
	for_each_set_bit(page, chunk->stale, 0, CHUNK_PAGES) {
		bool is_covered = bitmap_test(chunk->covered, page);

		count_reads(chunk, is_covered);
		if (!is_covered || cache_page(chunk, page, visitor))
			bitmap_clear(chunk->stale, page);
	}
}

/* Armed chunks in ascending order, of one call. */
struct chunk_list {
	struct chunk *first, **end;
	struct range bounds;
};

static void append(struct chunk_list *list, struct chunk *chunk)
{
	chunk->next_armed = NULL;
	*list->end = chunk;
	list->end = &chunk->next_armed;
}

/* Runs may repeat, so they are not quite in order. */
static void note_written(struct range pages, void *last_chunk)
{
	struct chunk **last = last_chunk;

	while (pages.start < pages.end) {
		if (!*last || pages.start - (*last)->start >= CHUNK_SIZE)
			*last = chunk_at(pages.start);

		size_t first = page_in_chunk(pages.start);
		size_t count = min_size(range_size(pages) / OS_PAGE_SIZE, CHUNK_PAGES - first);

		bitmap_set_range((*last)->stale, first, first + count);
		(*last)->written += count;
		pages.start += count * OS_PAGE_SIZE;
	}
}

/* Marks the written pages as stale, and disarms the chunks about which it cannot tell. */
static void harvest(struct chunk *list)
{
	struct chunk *last_written = NULL;

	for (struct chunk *first = list, *end; first; first = end) {
		struct range pages = first->watch.pages;

		for (end = first->next_armed; end && end->watch.pages.start == pages.end;
		     end = end->next_armed)
			pages.end = end->watch.pages.end;
		if (!page_watch_harvest(heap.barrier, pages, note_written, &last_written))
			for (struct chunk *chunk = first; chunk != end; chunk = chunk->next_armed)
				give_up_watch(chunk);
	}
	if (last_written && page_watch_may_be_bypassed(covered_pages))
		for (struct chunk *chunk = list; chunk; chunk = chunk->next_armed)
			give_up_watch(chunk);
}

static void start_if_due(void *item, void *argument)
{
	struct chunk_list *list = argument;
	struct chunk *chunk = item;

	if (chunk->is_armed || chunk->rests_until > roots_epoch() ||
	    reading_ns(chunk) < WORTH_WATCHING_NS || chunk->start < list->bounds.start ||
	    chunk->start + CHUNK_SIZE > list->bounds.end)
		return;
	if (chunk->watch.pages.end ||
	    page_watch_start(heap.barrier, &chunk->watch, covered_span(chunk)))
		append(list, chunk);
	else
		give_up_watch(chunk);
}

void root_cards_arm(struct range bounds)
{
	struct chunk_list started = { .end = &started.first, .bounds = bounds };
	struct chunk_list private = { .end = &private.first };

	tree_each(&chunks, start_if_due, &started);
	for (struct chunk *chunk = started.first, *next; chunk; chunk = next) {
		next = chunk->next_armed;
		if ((chunk->is_armed = page_watch_is_private(&chunk->watch)))
			append(&private, chunk);
		else
			give_up_watch(chunk);
	}
	harvest(private.first);
	for (struct chunk *chunk = private.first; chunk; chunk = chunk->next_armed)
		if (chunk->is_armed) {
			bitmap_set_range(chunk->stale, 0, CHUNK_PAGES);
			cache_stale_pages(chunk, NULL);
			chunk->written = 0;
			chunk->recent_scans = RECENT_SCANS;
		}
}

static void list_if_recent(void *item, void *list)
{
	const struct chunk *chunk = item;

	if (chunk->is_armed && chunk->recent_scans)
		append(list, item);
}

/* In the pause, each page table with a write would also cost an interrupt of the workers' CPUs. */
void root_cards_refine(void)
{
	struct chunk_list recent = { .end = &recent.first };

	tree_each(&chunks, list_if_recent, &recent);
	harvest(recent.first);
	for (struct chunk *chunk = recent.first; chunk; chunk = chunk->next_armed)
		if (chunk->is_armed)
			cache_stale_pages(chunk, NULL);
}

/* Whether the faults have cost more than reading the other pages would. */
static bool is_hot(const struct chunk *chunk)
{
	uint64_t all_ns =
		reading_ns(chunk) + bitmap_count(chunk->cached, 0, CHUNK_PAGES) * POINTERS_NS;

	return chunk->written * FAULT_NS * chunk->covered_count >
	       all_ns * left_of(chunk->covered_count, chunk->written);
}

static void list_if_armed(void *item, void *list)
{
	if (((struct chunk *)item)->is_armed)
		append(list, item);
}

static void scan_chunk(void *item, void *visitor)
{
	struct chunk *chunk = item;

	if (chunk->is_armed && chunk->written && is_hot(chunk)) {
		warm(chunk);
		if (chunk->heat >= RESTING_HEAT)
			rest(chunk);
	} else if (chunk->is_armed && chunk->heat) {
		chunk->heat--;
	}
	chunk->recent_scans = chunk->written ? RECENT_SCANS : left_of(chunk->recent_scans, 1);
	chunk->written = 0;
	if (chunk->is_armed) {
		cache_stale_pages(chunk, visitor);
		return;
	}
	for_each_set_bit(page, chunk->covered, 0, CHUNK_PAGES)
		scan_page(chunk, page, visitor);
	count_reads(chunk, chunk->covered_count);
}

void root_cards_scan(struct root_visitor *visitor)
{
	struct chunk_list armed = { .end = &armed.first };

	tree_each(&chunks, list_if_armed, &armed);
	harvest(armed.first);
	tree_each(&chunks, scan_chunk, visitor);
}
