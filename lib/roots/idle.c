// SPDX-License-Identifier: MIT
#include "roots/idle.h"

#include "heap/heap.h"
#include "os/array.h"
#include "os/peek.h"
#include "os/sanitizer.h"
#include "roots/hidden/lookahead.h"
#include "roots/words.h"

#include <string.h>

enum { ZERO_BLOCK = 256, SPANS_AHEAD = 24, BYTES_AHEAD = 8 * CACHE_LINE };

struct span_of_roots {
	struct idle_source *source; /* NULL once it is forgotten */
	uintptr_t start;
	uint32_t words;
	enum {
		SPAN_COPIED,
		SPAN_PEEKED,
		SPAN_ZERO, /* needs no copy: much of a buffer was never written */
		SPAN_VALUES, /* has no memory, and is a source's last: see report_again */
	} kind;
};

/* Dense, and in the same order, so that a check misses the cache only in the program's memory. */
static ARRAY_OF(struct span_of_roots) spans;
static ARRAY_OF(uintptr_t) copies;
static size_t forgotten_spans, settled_sources;
static struct range covered; /* by the caches: the heap, and room for it to grow */
static uint64_t reuses;

static struct {
	struct idle_source *source;
	bool has_failed;
	ARRAY_OF(uintptr_t) values;
} recording;

static size_t copied_words(const struct span_of_roots *span)
{
	return span->kind == SPAN_ZERO ? 0 : span->words;
}

/* Not memcmp, which a sanitizer would check. With a `step` of 0, `copy` is a pair of zeros. */
reads_any_memory static force_inline bool are_equal(const uintptr_t *word, const uintptr_t *copy,
						    size_t count, size_t step)
{
	word_pair differences = { 0 };

	if (count % 2)
		differences[0] = word[count - 1] ^ copy[(count - 1) * step];
#pragma GCC unroll 4
	for (size_t i = 0; i + 1 < count; i += 2)
		differences |=
			*(const word_pair *)(word + i) ^ *(const word_pair *)(copy + i * step);
	return !(differences[0] | differences[1]);
}

reads_any_memory static bool is_zero(uintptr_t start, size_t words)
{
	return are_equal((const uintptr_t *)start, (uintptr_t[]){ 0, 0 }, words, 0);
}

static no_inline bool peeks_equal(const struct span_of_roots *span, const uintptr_t *copy)
{
	/* add_span has left the room. */
	uintptr_t *now = copies.items + copies.count;
	size_t size = (size_t)span->words * WORD;

	return os_peek(now, span->start, size) == size && !memcmp(now, copy, size);
}

reads_any_memory static force_inline bool is_unchanged(const struct span_of_roots *span,
						       const uintptr_t *copy)
{
	if (likely(span->kind == SPAN_COPIED))
		return are_equal((const uintptr_t *)span->start, copy, span->words, 1);
	if (span->kind == SPAN_ZERO)
		return is_zero(span->start, span->words);
	return span->kind == SPAN_VALUES || peeks_equal(span, copy);
}

/* Returns where its copy goes, or NULL. */
static uintptr_t *add_span(int kind, uintptr_t start, size_t words)
{
	static size_t most_peeked;
	const struct span_of_roots span = { recording.source, start, words, kind };

	if (kind == SPAN_PEEKED && words <= IDLE_FRAMES_LIMIT / WORD)
		most_peeked = max_size(most_peeked, words);
	recording.has_failed |=
		copied_words(&span) > IDLE_FRAMES_LIMIT / WORD ||
		!array_reserve(&copies.items, &copies.bytes,
			       (copies.count + copied_words(&span) + most_peeked + 1) * WORD);
	if (recording.has_failed || (recording.has_failed = !array_append(spans, span)))
		return NULL;
	recording.source->span_count++;
	copies.count += copied_words(&span);
	return copies.items + copies.count - copied_words(&span);
}

reads_any_memory static void add_copy(int kind, struct range memory)
{
	uintptr_t *copy =
		range_size(memory) ? add_span(kind, memory.start, range_size(memory) / WORD) : NULL;

	for (uintptr_t at = memory.start; copy && at < memory.end; at += WORD)
		*copy++ = word_at(at);
}

void idle_watch(struct range memory)
{
	if (!recording.source)
		return;
	memory = whole_words(memory);
	recording.has_failed |= range_size(memory) > 2 * IDLE_FRAMES_LIMIT;
	for (uintptr_t at = memory.start; at < memory.end && !recording.has_failed;
	     at += ZERO_BLOCK) {
		uintptr_t zeros = at;

		while (at + ZERO_BLOCK <= memory.end && is_zero(at, ZERO_BLOCK / WORD))
			at += ZERO_BLOCK;
		if (at == zeros)
			continue;
		add_copy(SPAN_COPIED, (struct range){ memory.start, zeros });
		add_span(SPAN_ZERO, zeros, (at - zeros) / WORD);
		memory.start = at;
	}
	add_copy(SPAN_COPIED, memory);
}

void idle_watch_warily(struct range memory)
{
	memory = whole_words(memory);
	recording.has_failed |= range_size(memory) > IDLE_FRAMES_LIMIT;

	uintptr_t *copy = recording.source ?
				  add_span(SPAN_PEEKED, memory.start, range_size(memory) / WORD) :
				  NULL;

	if (copy && os_peek(copy, memory.start, range_size(memory)) != range_size(memory))
		recording.has_failed = true;
}

void idle_watch_frames(const struct context *context, uintptr_t lowest, uintptr_t end)
{
	/* Below it is only the rest of the library's frame. */
	bool is_lowest = (uintptr_t)context - lowest < sizeof(*context);

	idle_watch((struct range){ is_lowest ? (uintptr_t)(context + 1) : lowest, end });
}

static void forget_spans(struct idle_source *source)
{
	for (size_t i = 0; i < source->span_count; i++)
		spans.items[source->first_span + i].source = NULL;
	forgotten_spans += source->span_count;
	source->span_count = 0;
}

void idle_forget(struct idle_source *source)
{
	if (source->span_count) {
		source->is_restless = roots_epoch() - source->recorded_in < 2;
		settled_sources--;
	}
	forget_spans(source);
	if (root_cache_is_filled(&source->cache))
		root_cache_drop(&source->cache);
}

struct tap {
	struct root_visitor visitor;
	struct root_visitor *recorder;
};

static void note_value(struct root_visitor *visitor, struct range range)
{
	struct root_visitor *recorder = ((struct tap *)visitor)->recorder;

	if (!visitor->is_inferring)
		recording.has_failed |=
			range_size(range) != 2 || !array_append(recording.values, range.start + 1);
	recorder->is_inferring = visitor->is_inferring;
	recorder->visit(recorder, range);
	recorder->is_inferring = false;
}

static void watch_and_scan(void *item, void *recorder)
{
	struct idle_source *source = item;
	struct tap tap = { *(struct root_visitor *)recorder, recorder };

	tap.visitor.bounds = covered;
	tap.visitor.visit = note_value;
	source->kind->watch(source);
	source->kind->scan(source, &tap.visitor);
	tap.recorder->is_incomplete |= tap.visitor.is_incomplete;
}

/* After a failure the cache may be filled. It serves this scan, and the owner drops it in the next.
 */
static bool record(struct idle_source *source, struct root_visitor *visitor)
{
	const uint64_t lookaheads = lookahead_count();
	const size_t first_copy = copies.count;

	source->first_span = spans.count;
	source->recorded_in = roots_epoch();
	recording.source = source;
	recording.has_failed = false;
	recording.values.count = 0;

	/* The code that a signal has interrupted is emulated on the heap as it is in each pause. */
	bool is_good = root_cache_fill(&source->cache, watch_and_scan, source, visitor) &&
		       lookahead_count() == lookaheads;
	const uintptr_t values = (uintptr_t)recording.values.items;

	add_copy(SPAN_VALUES, (struct range){ values, values + recording.values.count * WORD });
	is_good &= !recording.has_failed && source->span_count;
	recording.source = NULL;

	/* The kernel may have written between the copy and the scan. */
	for (size_t i = source->first_span, copy = first_copy; is_good && i < spans.count; i++) {
		is_good = is_unchanged(&spans.items[i], copies.items + copy);
		copy += copied_words(&spans.items[i]);
	}
	if (!is_good)
		forget_spans(source);
	source->is_restless = !is_good;
	settled_sources += is_good;
	return is_good;
}

void idle_scan(const struct idle_kind *kind, struct idle_source *source, enum stillness *stillness,
	       struct root_visitor *visitor)
{
	if (*stillness == IS_SETTLED)
		return;
	idle_forget(source);
	source->kind = kind;

	bool is_due =
		*stillness == WAS_SEEN_STILL || (*stillness == HAS_RUN && !source->is_restless);

	/* A sanitizer keeps variables in frames of its own. */
	if (is_due && !sanitizer_checks_addresses() && kind->may_settle(source)) {
		*stillness = record(source, visitor) ? IS_SETTLED : CANNOT_SETTLE;
		return;
	}
	if (*stillness == HAS_RUN)
		*stillness = WAS_SEEN_STILL;
	kind->scan(source, visitor);
}

static void compact(void)
{
	const struct idle_source *last = NULL;
	const uintptr_t *copy = copies.items;
	const size_t count = spans.count;

	spans.count = copies.count = forgotten_spans = 0;
	for (size_t i = 0; i < count; i++) {
		const struct span_of_roots span = spans.items[i];

		if (span.source) {
			if (span.source != last)
				span.source->first_span = spans.count;
			last = span.source;
			spans.items[spans.count++] = span;
			memmove(copies.items + copies.count, copy, copied_words(&span) * WORD);
			copies.count += copied_words(&span);
		}
		copy += copied_words(&span);
	}
}

/*
 * Equal words do not prove that nothing was stored. A stale word may have pointed to free memory
 * when it was recorded, and have been given the new object at that very address. So a scan that
 * passes over unchanged caches must still be told of these words.
 */
static force_inline void report_again(const uintptr_t *value, size_t count,
				      struct root_visitor *visitor)
{
	for (; count--; value++)
		if (*value - visitor->bounds.start <= range_size(visitor->bounds))
			visitor->visit(visitor, (struct range){ *value - 1, *value + 1 });
}

static force_inline void prefetch_span(const struct span_of_roots *span)
{
	uintptr_t end = span->start + min_size((size_t)span->words * WORD, BYTES_AHEAD);

	if (span->source && span->kind != SPAN_VALUES)
		for (uintptr_t at = align_down(span->start, CACHE_LINE); at < end; at += CACHE_LINE)
			prefetch(at);
}

/* For the same reason the caches must cover the heap. Returns false if it has outgrown them. */
static bool cover_heap(void)
{
	const struct range now = heap_range();
	const size_t margin = GIB + 4 * range_size(now);

	if (covered.start <= now.start && now.end <= covered.end)
		return true;
	covered = range_overlap(heap.memory->whole,
				(struct range){ left_of(now.start, margin), now.end + margin });
	return false;
}

reads_any_memory void idle_check(struct root_visitor *visitor)
{
	const bool has_heap_grown = !cover_heap();

	if (forgotten_spans > spans.count / 4)
		compact();

	const struct span_of_roots *span = spans.items, *end = span + spans.count;

	for (const uintptr_t *copy = copies.items; span < end; copy += copied_words(span++)) {
		struct idle_source *source = span->source;

		if (end - span > SPANS_AHEAD)
			prefetch_span(span + SPANS_AHEAD);
		if (!source)
			continue;
		if (unlikely(has_heap_grown || !is_unchanged(span, copy))) {
			idle_forget(source);
			source->kind->on_change(source);
		} else if (span->kind == SPAN_VALUES && visitor->since) {
			report_again(copy, span->words, visitor);
		}
	}
	reuses += settled_sources;
}

uint64_t idle_reuses(void)
{
	return reuses;
}
