// SPDX-License-Identifier: MIT
#include "roots/cache.h"

#include "heap/heap.h"
#include "os/array.h"
#include "os/peek.h"
#include "os/spinlock.h"
#include "roots/narrow_values.h"
#include "roots/sift.h"
#include "roots/words.h"
#include "thread/stop.h"
#include "thread/world.h"

#include <string.h>

/* An entry is the value of a plain word, or has this bit, starts a range and precedes its end. */
#define RANGE ((uintptr_t)1 << 63)
#define INFERRED ((uintptr_t)1 << 62)

enum { MIN_BATCH = 32, ENTRIES_PER_SLICE = 4096, BACKLOG_ENTRIES = 16 * ENTRIES_PER_SLICE };
enum { MAX_COPIED_WORDS = 32 };
/* Arrays of up to 2 to this power entries are cut from chunks, and reused. */
enum { MAX_POOLED_ORDER = 12, CHUNK_SIZE = 256 * KIB };

/* Its `older` is the newest cache. */
static struct root_cache ring = { .older = &ring, .newer = &ring };
/* Between a replay and all else. Who holds it is never a stopped thread. */
static struct spinlock ring_lock;
static size_t incomplete_count;

/* ranges_lock guards the rest. */
static uint64_t last_scanned; /* an epoch */
static bool is_in_first_scan; /* of a pause */

static struct {
	uintptr_t *free[MAX_POOLED_ORDER + 1];
	struct range chunk;
} pool;

static ARRAY_OF(uintptr_t) recorded;

bool root_caches_spare_callers;

struct recorder {
	struct root_visitor visitor;
	struct root_visitor *next;
	bool has_failed;
};

uint64_t roots_epoch(void)
{
	return stop_count();
}

static unsigned int order_of(size_t count)
{
	return floor_log2(2 * count - 1);
}

static uintptr_t *allocate_entries(size_t count)
{
	unsigned int order = order_of(count);
	size_t size = sizeof(uintptr_t) << order;
	uintptr_t *entries;

	if (order > MAX_POOLED_ORDER)
		return os_map(size);
	if ((entries = pool.free[order])) {
		pool.free[order] = (uintptr_t *)entries[0];
		return entries;
	}
	if (range_size(pool.chunk) < size) {
		uintptr_t chunk = (uintptr_t)os_map(CHUNK_SIZE);

		if (!chunk)
			return NULL;
		pool.chunk = (struct range){ chunk, chunk + CHUNK_SIZE };
	}
	pool.chunk.end -= size;
	return (uintptr_t *)pool.chunk.end;
}

static void free_entries(uintptr_t *entries, size_t count)
{
	unsigned int order = order_of(count);

	if (order > MAX_POOLED_ORDER) {
		os_unmap(entries, sizeof(uintptr_t) << order);
	} else {
		entries[0] = (uintptr_t)pool.free[order];
		pool.free[order] = entries;
	}
}

static void link_before(struct root_cache *cache, struct root_cache *newer)
{
	cache->newer = newer;
	cache->older = newer->older;
	cache->older->newer = newer->older = cache;
}

static void unlink_cache(struct root_cache *cache)
{
	cache->older->newer = cache->newer;
	cache->newer->older = cache->older;
}

/* What the first scan of a pause has not seen counts as the next pause's. */
static void link_newest(struct root_cache *cache)
{
	cache->changed_in = max_size(roots_epoch() + !is_in_first_scan, ring.older->changed_in);
	link_before(cache, &ring);
}

static void add_newest(struct root_cache *cache)
{
	spin_lock(&ring_lock);
	link_newest(cache);
	incomplete_count += cache->is_incomplete;
	spin_unlock(&ring_lock);
}

void root_cache_drop(struct root_cache *cache)
{
	spin_lock(&ring_lock);
	if (root_cache_is_filled(cache)) {
		unlink_cache(cache);
		incomplete_count -= cache->is_incomplete;
		if (cache->count && !cache->is_in_place)
			free_entries(cache->entries, cache->count);
		*cache = (struct root_cache){ 0 };
	}
	spin_unlock(&ring_lock);
}

void root_cache_renew(struct root_cache *cache)
{
	spin_lock(&ring_lock);
	if (root_cache_is_filled(cache)) {
		unlink_cache(cache);
		link_newest(cache);
	}
	spin_unlock(&ring_lock);
}

static void report(const uintptr_t *entry, size_t count, struct root_visitor *visitor)
{
	const uintptr_t low = visitor->bounds.start, size = range_size(visitor->bounds);
	const uintptr_t *end = entry + count;

	/* A scan of frames begins with their plain words. */
	if (visitor->visit_words && count >= MIN_BATCH) {
		const uintptr_t *first = entry;

		while (entry < end && !(*entry & RANGE))
			entry++;
		visitor->visit_words(visitor, first, entry - first);
	}
	for (; entry < end; entry++) {
		if (*entry - low <= size) {
			visit_plain_word(visitor, *entry);
		} else if (unlikely(*entry & RANGE)) {
			struct range range = { entry[0] & ~(RANGE | INFERRED), entry[1] };

			visitor->is_inferring = *entry++ & INFERRED;
			if (range.start <= low + size && range.end >= low)
				visitor->visit(visitor, range);
			visitor->is_inferring = false;
		}
	}
}

reads_any_memory static void report_page(const uintptr_t *words, struct root_visitor *visitor)
{
	const uintptr_t low = visitor->bounds.start, size = range_size(visitor->bounds);

	if (heap.is_narrow)
		narrow_values_report(
			(struct range){ (uintptr_t)words, (uintptr_t)words + OS_PAGE_SIZE },
			visitor);
	if (visitor->visit_words) {
		visitor->visit_words(visitor, words, WORDS_PER_PAGE);
		return;
	}
	for (size_t i = 0; i < WORDS_PER_PAGE; i++) {
		uintptr_t value = address_of(READ_ONCE(words[i]));

		if (value - low <= size)
			visit_plain_word(visitor, value);
	}
}

static void give_up(struct recorder *recorder)
{
	if (recorder->next)
		report(recorded.items, recorded.count, recorder->next);
	recorded.count = 0;
	recorder->has_failed = true;
}

static void record(struct root_visitor *visitor, struct range range)
{
	struct recorder *recorder = (struct recorder *)visitor;

	if (unlikely(!array_reserve(&recorded.items, &recorded.bytes,
				    (recorded.count + 2) * sizeof(uintptr_t)))) {
		give_up(recorder);
		if (!recorder->next)
			return;
		recorder->next->is_inferring = visitor->is_inferring;
		recorder->next->visit(recorder->next, range);
		recorder->next->is_inferring = false;
	} else if (likely(!visitor->is_inferring && range_size(range) == 2)) {
		recorded.items[recorded.count++] = range.start + 1;
	} else if (range.start < INFERRED) {
		recorded.items[recorded.count++] =
			range.start | RANGE | (visitor->is_inferring ? INFERRED : 0);
		recorded.items[recorded.count++] = range.end;
	}
}

/* Takes an empty cache. */
static bool keep(struct root_cache *cache, const uintptr_t *entries, size_t count)
{
	if (count > UINT32_MAX || (count && !(cache->entries = allocate_entries(count))))
		return false;
	if (count)
		memcpy(cache->entries, entries, count * sizeof(*entries));
	cache->count = count;
	return true;
}

bool root_cache_fill(struct root_cache *cache, void (*scan)(void *source, void *recorder),
		     void *source, struct root_visitor *visitor)
{
	struct recorder recorder = { .visitor = { .bounds = heap_range(),
						  .visit = record,
						  .spares_callers = root_caches_spare_callers },
				     .next = visitor };

	ASSERT(!visitor || !visitor->is_uncached);
	ranges_lock();
	root_cache_drop(cache);
	recorded.count = 0;
	scan(source, &recorder.visitor);

	bool is_kept = !recorder.has_failed && keep(cache, recorded.items, recorded.count);

	if (is_kept) {
		cache->is_incomplete = recorder.visitor.is_incomplete;
		add_newest(cache);
	} else if (visitor) {
		give_up(&recorder);
		visitor->is_incomplete |= recorder.visitor.is_incomplete;
	}
	ranges_unlock();
	return is_kept;
}

static struct root_cache in_place(uintptr_t page)
{
	return (struct root_cache){ .entries = (uintptr_t *)page,
				    .count = WORDS_PER_PAGE,
				    .is_in_place = true };
}

void root_cache_leave_page(struct root_cache *cache, uintptr_t page)
{
	root_cache_drop(cache);
	*cache = in_place(page);
	cache->is_only_replayed = true;
	add_newest(cache);
}

reads_any_memory bool root_cache_fill_page(struct root_cache *cache, uintptr_t page)
{
	const struct range bounds = heap_range();
	uintptr_t found[MAX_COPIED_WORDS + 1];
	size_t count = 0;

	for (uintptr_t at = page; at < page + OS_PAGE_SIZE; at += WORD) {
		uintptr_t value = address_of(word_at(at));

		if (unlikely(value - bounds.start <= range_size(bounds))) {
			found[count++] = value;
			if (count > MAX_COPIED_WORDS)
				break;
		}
	}
	if (heap.is_narrow) {
		struct narrow_walk walk = { { page, page + OS_PAGE_SIZE }, .bounds = bounds };

		while (count <= MAX_COPIED_WORDS && (found[count] = narrow_walk_next(&walk)))
			count++;
	}
	if (!count)
		return false;
	if (count > MAX_COPIED_WORDS || !keep(cache, found, count))
		*cache = in_place(page);
	add_newest(cache);
	/* The stack is a root. */
	explicit_bzero(found, sizeof(found));
	return true;
}

void root_caches_begin_scan(void)
{
	is_in_first_scan = last_scanned != roots_epoch();
	last_scanned = roots_epoch();
}

/* The ring's own `changed_in` is 0, which ends each walk. */
void root_caches_report(struct root_visitor *visitor)
{
	is_in_first_scan = false;
	visitor->is_incomplete |= incomplete_count != 0;
	if (visitor->leaves_cached)
		return;
	spin_lock(&ring_lock);
	for (struct root_cache *cache = ring.older, *older; cache->changed_in > visitor->since;
	     cache = older) {
		older = cache->older;
		if (cache->is_only_replayed)
			continue;
		visitor->wants_again = false;
		if (!cache->is_in_place)
			report(cache->entries, cache->count, visitor);
		else if (!sift_later((uintptr_t)cache->entries, visitor))
			report_page(cache->entries, visitor);
		if (visitor->wants_again) {
			unlink_cache(cache);
			link_newest(cache);
		}
	}
	spin_unlock(&ring_lock);
}

/* Beside the program, dlclose may take the page away. A store to it makes the page's card dirty. */
static void replay_page(const uintptr_t *page, struct root_visitor *visitor)
{
	uintptr_t copy[WORDS_PER_PAGE];

	if (os_peek(copy, (uintptr_t)page, sizeof(copy)) == sizeof(copy))
		report_page(copy, visitor);
	explicit_bzero(copy, sizeof(copy));
}

bool roots_have_backlog(uint64_t since)
{
	size_t count = 0;

	spin_lock(&ring_lock);
	for (const struct root_cache *cache = ring.older;
	     cache->changed_in > since && count < BACKLOG_ENTRIES; cache = cache->older)
		count += cache->is_in_place ? 0 : cache->count;
	spin_unlock(&ring_lock);
	return count >= BACKLOG_ENTRIES;
}

void roots_replay_begin(struct root_replay *replay, uint64_t since)
{
	root_cache_drop(&replay->place);
	replay->since = since;
	add_newest(&replay->place);
}

/* A cache that is filled anew meanwhile goes behind `place`, and is the later scan's to report. */
bool roots_replay(struct root_replay *replay, struct root_visitor *visitor)
{
	struct root_cache *place = &replay->place;
	bool is_done = false;

	spin_lock(&ring_lock);
	for (size_t work = 0; work < ENTRIES_PER_SLICE;) {
		struct root_cache *cache = place->older;

		if ((is_done = !cache || cache->changed_in <= replay->since))
			break;
		if (cache->is_in_place)
			replay_page(cache->entries, visitor);
		else
			report(cache->entries, cache->count, visitor);
		work += cache->count + 4;
		unlink_cache(place);
		link_before(place, cache);
		place->changed_in = cache->changed_in;
	}
	spin_unlock(&ring_lock);
	return is_done;
}
