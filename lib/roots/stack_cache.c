// SPDX-License-Identifier: MIT
#include "roots/stack_cache.h"

#include "base/bitmap.h"
#include "os/array.h"
#include "os/sanitizer.h"
#include "roots/cache.h"
#include "roots/hidden/derived.h"
#include "roots/idle.h"
#include "roots/registry.h"
#include "roots/stack_changes.h"
#include "roots/stale_slots.h"
#include "roots/words.h"

_Static_assert((size_t)STACK_CACHE_MIN_DEPTH >= IDLE_FRAMES_LIMIT, "caches do not nest");

/* A stack whose depth swings keeps its tables for so many scans. */
enum { MAX_UNUSED_SCANS = 16 };

struct segment {
	struct root_cache roots;
	struct walk_state entry, exit; /* before and after its regular frames */
	uintptr_t read_end;
};

/*
 * Segments are numbered from the stack's end inwards. After a scan, the `exit` of each that is
 * neither stale nor open matches the `entry` of the next one outwards.
 */
struct group {
	uint64_t stale; /* must be scanned */
	uint64_t open; /* has frames that its cache does not cover */
	struct segment *segments; /* BITS_PER_WORD of them, which never move */
};

struct stack_cache {
	struct tree_node node;
	uintptr_t end; /* of the frames */
	struct stack_cache *next;
	uintptr_t top; /* where segment 0 ends */
	size_t count; /* of segments in use; the others are empty */
	size_t overreach; /* no segment's scan has read further past its end */
	uint64_t last_scan, code_generation;
	size_t fills, last_fills; /* since the last scan; and from the one before to that */
	struct stack_changes changes;
	ARRAY_OF(struct group) groups;
};

static struct {
	struct tree by_end;
	struct stack_cache *first;
	uint64_t scan;
	size_t fills;
} caches = { .by_end = { .compare = compare_keys }, .scan = 1 };

size_t stack_cache_fills(void)
{
	return caches.fills;
}

static struct group *group_of(const struct stack_cache *cache, size_t index)
{
	return &cache->groups.items[index / BITS_PER_WORD];
}

static struct segment *segment_at(const struct stack_cache *cache, size_t index)
{
	return &group_of(cache, index)->segments[index % BITS_PER_WORD];
}

static struct range memory_of(const struct stack_cache *cache, size_t index)
{
	uintptr_t end = cache->top - index * STACK_SEGMENT_SIZE;

	return (struct range){ end - STACK_SEGMENT_SIZE, end };
}

static size_t index_of(const struct stack_cache *cache, uintptr_t address)
{
	return (cache->top - 1 - address) / STACK_SEGMENT_SIZE;
}

static void make_stale(struct stack_cache *cache, size_t index)
{
	group_of(cache, index)->stale |= bit_mask(index);
}

static void shrink(struct stack_cache *cache, size_t count)
{
	while (cache->count > count) {
		root_cache_drop(&segment_at(cache, --cache->count)->roots);
		make_stale(cache, cache->count);
	}
}

/* Returns false if there is no memory. */
static bool resize(struct stack_cache *cache, size_t count)
{
	const size_t size = BITS_PER_WORD * sizeof(struct segment);

	shrink(cache, count);
	while (cache->groups.count * BITS_PER_WORD < count) {
		struct group group = { .stale = ALL_BITS, .segments = os_map(size) };

		if (!group.segments)
			return false;
		if (!array_append(cache->groups, group)) {
			os_unmap(group.segments, size);
			return false;
		}
	}
	cache->count = count;
	return true;
}

static struct stack_cache *find_cache(uintptr_t end)
{
	return tree_find(&caches.by_end, &(struct stack_cache){ .end = end });
}

static struct stack_cache *cache_of(uintptr_t end)
{
	struct stack_cache *cache = find_cache(end);

	if (cache || !(cache = os_map(sizeof(*cache))))
		return cache;
	cache->end = cache->changes.end = end;
	cache->last_scan = caches.scan - 1;
	/* A thread's last page of frames has its thread-locals too. */
	cache->top = align_down(end, OS_PAGE_SIZE);
	cache->next = caches.first;
	caches.first = cache;
	tree_add(&caches.by_end, cache);
	return cache;
}

static void destroy(struct stack_cache **link)
{
	struct stack_cache *cache = *link;

	shrink(cache, 0);
	*link = cache->next;
	tree_remove(&caches.by_end, cache);
	for (size_t i = 0; i < cache->groups.count; i++)
		os_unmap(cache->groups.items[i].segments, BITS_PER_WORD * sizeof(struct segment));
	array_free(cache->groups);
	stack_changes_close(&cache->changes);
	os_unmap(cache, sizeof(*cache));
}

void stack_cache_forget(uintptr_t end)
{
	const struct stack_cache *cache = find_cache(end);
	struct stack_cache **link = &caches.first;

	if (!cache)
		return;
	while (*link != cache)
		link = &(*link)->next;
	destroy(link);
}

void stack_caches_end_scan(void)
{
	for (struct stack_cache **link = &caches.first, *cache; (cache = *link);) {
		if (cache->last_scan != caches.scan)
			shrink(cache, 0);
		if (caches.scan - cache->last_scan > MAX_UNUSED_SCANS)
			destroy(link);
		else
			link = &cache->next;
	}
	caches.scan++;
}

/* Outdates each segment that has read any of it. It lies in segments that are in use. */
static void note_written(struct range written, void *argument)
{
	struct stack_cache *cache = argument;
	size_t end = min_size(index_of(cache, left_of(written.start, cache->overreach)) + 1,
			      cache->count);

	for (size_t i = index_of(cache, written.end - 1); i < end; i++)
		if (!(group_of(cache, i)->stale & bit_mask(i)) &&
		    segment_at(cache, i)->read_end > written.start)
			make_stale(cache, i);
}

static struct range cached_memory(const struct stack_cache *cache)
{
	return (struct range){ cache->top - cache->count * STACK_SEGMENT_SIZE, cache->top };
}

/* Returns false if it cannot tell which segments are stale. */
static bool find_changes(struct stack_cache *cache, bool is_in_pause)
{
	if (cache->code_generation != unwind_generation())
		note_written(cached_memory(cache), cache);
	cache->code_generation = unwind_generation();
	if (stack_changes_harvest(&cache->changes, cached_memory(cache), note_written, cache))
		return true;
	if (!is_in_pause ||
	    !stack_changes_compare(&cache->changes, cached_memory(cache), note_written, cache))
		return false;
	/* An equal word may have been written: it pointed to free memory, and now to an object. */
	for (size_t i = 0; i < cache->count; i++)
		root_cache_renew(&segment_at(cache, i)->roots);
	return true;
}

struct filling {
	struct segment *segment;
	struct range memory;
	const struct stack_cache *cache;
	struct frame_walk *walk;
};

static void scan_segment(void *argument, void *visitor)
{
	const struct filling *filling = argument;
	const struct stack_cache *cache = filling->cache;
	struct root_visitor *recorder = visitor;
	const struct range memory = filling->memory;
	/* A pointer may lie across its end. */
	const struct range overlapping = { memory.start, min_size(memory.end + WORD, cache->top) };
	struct segment *segment = filling->segment;

	if (!cache->changes.uses_cards)
		recorder->bounds = cache->changes.bounds;
	scan_words(memory, recorder);
	derived_scan_unaligned(overlapping, recorder);
	segment->read_end =
		max_size(overlapping.end, walk_scan_regular(filling->walk, memory, cache->top,
							    &segment->entry, recorder));
	walk_save(filling->walk, &segment->exit);
}

static void fill(struct stack_cache *cache, size_t index, struct frame_walk *walk,
		 struct root_visitor *visitor)
{
	struct filling filling = { segment_at(cache, index), memory_of(cache, index), cache, walk };
	struct group *group = group_of(cache, index);
	const uint64_t bit = bit_mask(index);

	caches.fills++;
	cache->fills++;
	group->stale &= ~bit;
	group->open &= ~bit;
	if (!root_cache_fill(&filling.segment->roots, scan_segment, &filling, visitor) ||
	    stack_changes_missed(&cache->changes,
				 (struct range){ filling.memory.start, filling.segment->read_end }))
		group->stale |= bit;
	if (!walk_has_reached(walk, filling.memory.end))
		group->open |= bit;
	cache->overreach =
		max_size(cache->overreach, filling.segment->read_end - filling.memory.end);
}

/* The outermost segment to which the cached frames lead from this one, which is not stale. */
static size_t end_of_run(const struct stack_cache *cache, size_t index)
{
	uint64_t wanted = ALL_BITS >> (BITS_PER_WORD - 1 - index % BITS_PER_WORD);

	for (size_t number = index / BITS_PER_WORD + 1; number--; wanted = ALL_BITS) {
		const struct group *group = &cache->groups.items[number];
		const uint64_t stops = (group->stale | group->open) & wanted;

		if (stops) {
			size_t stop = number * BITS_PER_WORD + floor_log2(stops);

			return group->stale & bit_mask(stop) ? stop + 1 : stop;
		}
	}
	return 0;
}

static void update_segments(struct stack_cache *cache, struct frame_walk *walk,
			    struct root_visitor *visitor)
{
	for (size_t index = cache->count; index--;) {
		walk_scan(walk, memory_of(cache, index).start, visitor);
		if (group_of(cache, index)->stale & bit_mask(index) ||
		    !walk_matches(walk, &segment_at(cache, index)->entry)) {
			fill(cache, index, walk, visitor);
		} else {
			index = end_of_run(cache, index);
			walk_skip_to(walk, &segment_at(cache, index)->exit);
		}
	}
}

/* A stale slot is reported differently, and only in one pause. */
static uintptr_t lowest_cached(struct range frames)
{
	uintptr_t lowest = frames.start;

	for (size_t i = 0; i < stale_slots.count; i++)
		if (range_contains(frames, stale_slots.at[i]))
			lowest = max_size(lowest, stale_slots.at[i] + WORD);
	return lowest;
}

/* One whose stale segments are known, or NULL. */
static struct stack_cache *usable_cache(struct range frames, bool is_in_pause)
{
	struct stack_cache *cache;

	/* AddressSanitizer's frames have parts outside the stack. */
	if (range_size(frames) <= STACK_CACHE_MIN_DEPTH || sanitizer_checks_addresses())
		return NULL;
	/* In the middle of a switch, a stack is scanned from two contexts. */
	if (!(cache = cache_of(frames.end)) || cache->last_scan == caches.scan)
		return NULL;
	if (!resize(cache, left_of(cache->top, lowest_cached(frames)) / STACK_SEGMENT_SIZE))
		shrink(cache, 0);
	return cache->count && find_changes(cache, is_in_pause) ? cache : NULL;
}

void scan_frames(const struct context *context, struct range frames, struct root_visitor *visitor)
{
	struct stack_cache *cache = visitor->is_uncached ? NULL : usable_cache(frames, true);
	struct frame_walk walk;

	if (!cache) {
		scan_words(frames, visitor);
		derived_scan(context, &frames, 1, visitor);
		return;
	}

	const uintptr_t bottom = cached_memory(cache).start;

	cache->last_scan = caches.scan;
	scan_words((struct range){ frames.start, bottom }, visitor);
	scan_words((struct range){ cache->top, frames.end }, visitor);
	derived_scan_unaligned((struct range){ frames.start, bottom + WORD }, visitor);
	derived_scan_unaligned((struct range){ cache->top - WORD, frames.end }, visitor);
	walk_begin(&walk, context, (struct stacks){ &frames, 1 }, !visitor->spares_callers);
	update_segments(cache, &walk, visitor);
	walk_scan(&walk, UINTPTR_MAX, visitor);
	cache->last_fills = cache->fills;
	cache->fills = 0;
}

size_t stack_cache_growth(struct range frames)
{
	if (range_size(frames) <= STACK_CACHE_MIN_DEPTH)
		return 0;

	const struct stack_cache *cache = find_cache(frames.end);

	if (!cache)
		return range_size(frames);
	return stack_changes_lacks_cards(&cache->changes) ?
		       0 :
		       left_of(cached_memory(cache).start, frames.start);
}

size_t stack_cache_last_scanned(struct range frames)
{
	const struct stack_cache *cache = find_cache(frames.end);

	return cache ? cache->last_fills * STACK_SEGMENT_SIZE : 0;
}

/* The pages are protected before they are read, so the next harvest has every racing write. */
void stack_cache_fill(const struct context *context, struct range frames)
{
	struct stack_cache *cache;
	struct frame_walk walk;

	unwind_refresh();
	if (!(cache = usable_cache(frames, false)))
		return;
	walk_begin(&walk, context, (struct stacks){ &frames, 1 }, false);
	update_segments(cache, &walk, NULL);
}
