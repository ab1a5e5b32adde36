// SPDX-License-Identifier: MIT
#include "roots/cache.h"

#include "heap/heap.h"
#include "os/array.h"
#include "os/spinlock.h"
#include "thread/stop.h"

#include <string.h>

/* An entry is the value of a plain word, or has this bit, starts a range and precedes its end. */
#define RANGE ((uintptr_t)1 << 63)
#define INFERRED ((uintptr_t)1 << 62)

enum { ENTRIES_PER_SLICE = 4096 };
/* Arrays of up to 2 to this power entries are cut from chunks, and reused. */
enum { MAX_POOLED_ORDER = 12, CHUNK_SIZE = 256 * KIB };

/* Its `older` is the newest cache. */
static struct root_cache ring = { .older = &ring, .newer = &ring };
/* Between a replay and all else. Who holds it is never a stopped thread. */
static struct spinlock ring_lock;
static size_t incomplete_count;

static struct {
	uint64_t last_scanned; /* the epoch of the last scan */
	uint64_t stamp; /* for what that scan finds changed */
} epochs;

static struct {
	uintptr_t *free[MAX_POOLED_ORDER + 1];
	struct range chunk;
} pool;

static ARRAY_OF(uintptr_t) recorded;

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

static void add_newest(struct root_cache *cache)
{
	cache->changed_in = epochs.stamp;
	spin_lock(&ring_lock);
	link_before(cache, &ring);
	incomplete_count += cache->is_incomplete;
	spin_unlock(&ring_lock);
}

void root_cache_drop(struct root_cache *cache)
{
	spin_lock(&ring_lock);
	if (root_cache_is_filled(cache)) {
		unlink_cache(cache);
		incomplete_count -= cache->is_incomplete;
		if (cache->count)
			free_entries(cache->entries, cache->count);
		*cache = (struct root_cache){ 0 };
	}
	spin_unlock(&ring_lock);
}

static void report(const uintptr_t *entry, size_t count, struct root_visitor *visitor)
{
	const uintptr_t low = visitor->bounds.start, size = range_size(visitor->bounds);

	for (const uintptr_t *end = entry + count; entry < end; entry++) {
		if (*entry - low <= size) {
			visitor->visit(visitor, (struct range){ *entry - 1, *entry + 1 });
		} else if (unlikely(*entry & RANGE)) {
			struct range range = { entry[0] & ~(RANGE | INFERRED), entry[1] };

			visitor->is_inferring = *entry++ & INFERRED;
			if (range.start <= low + size && range.end >= low)
				visitor->visit(visitor, range);
			visitor->is_inferring = false;
		}
	}
}

static void give_up(struct recorder *recorder)
{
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

bool root_cache_fill(struct root_cache *cache, void (*scan)(void *source, void *recorder),
		     void *source, struct root_visitor *visitor)
{
	struct recorder recorder = { .visitor = { .bounds = heap_range(),
						  .visit = record,
						  .spares_callers =
							  visitor->always_spares_callers },
				     .next = visitor };

	ASSERT(!visitor->is_uncached);
	root_cache_drop(cache);
	recorded.count = 0;
	scan(source, &recorder.visitor);
	if (recorder.has_failed || recorded.count > UINT32_MAX ||
	    (recorded.count && !(cache->entries = allocate_entries(recorded.count)))) {
		give_up(&recorder);
		visitor->is_incomplete |= recorder.visitor.is_incomplete;
		return false;
	}
	if (recorded.count)
		memcpy(cache->entries, recorded.items, recorded.count * sizeof(uintptr_t));
	cache->count = recorded.count;
	cache->is_incomplete = recorder.visitor.is_incomplete;
	add_newest(cache);
	return true;
}

/* What a pause's second scan finds, its first has not seen. That counts as the next pause's. */
void root_caches_begin_scan(void)
{
	epochs.stamp = roots_epoch() + (epochs.last_scanned == roots_epoch());
	epochs.last_scanned = roots_epoch();
}

/* The ring's own `changed_in` is 0, which ends each walk. */
void root_caches_report(struct root_visitor *visitor)
{
	visitor->is_incomplete |= incomplete_count != 0;
	if (visitor->leaves_cached)
		return;
	for (struct root_cache *cache = ring.older; cache->changed_in > visitor->since;
	     cache = cache->older)
		report(cache->entries, cache->count, visitor);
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
		report(cache->entries, cache->count, visitor);
		work += cache->count + 4;
		unlink_cache(place);
		link_before(place, cache);
		place->changed_in = cache->changed_in;
	}
	spin_unlock(&ring_lock);
	return is_done;
}
