// SPDX-License-Identifier: MIT
#include "roots/idle.h"

#include "heap/heap.h"
#include "os/array.h"
#include "os/peek.h"
#include "os/sanitizer.h"
#include "roots/hidden/lookahead.h"
#include "roots/narrow_values.h"
#include "roots/scan.h"
#include "roots/words.h"
#include "thread/workers.h"

#include <string.h>

/* In one piece. */
#define MOST_WATCHED (64 * KIB)

enum { ZERO_BLOCK = 256, SPANS_AHEAD = 24, BYTES_AHEAD = 8 * CACHE_LINE, SPANS_PER_CLAIM = 512 };

enum span_kind {
	SPAN_COPIED,
	SPAN_PEEKED,
	SPAN_ZERO, /* needs no copy: much of a buffer was never written */
	SPAN_VALUES, /* has no memory, and is a source's last: see report_again */
	SPAN_CHANGED, /* within idle_check */
};

struct span_of_roots {
	struct idle_source *source; /* NULL once it is forgotten */
	uintptr_t start;
	uint32_t copy; /* an index into `copies` */
	uint16_t words;
	uint8_t kind;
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

reads_any_memory static force_inline bool is_unchanged(const struct span_of_roots *span)
{
	const uintptr_t *copy = copies.items + span->copy;

	if (likely(span->kind == SPAN_COPIED))
		return are_equal((const uintptr_t *)span->start, copy, span->words, 1);
	if (span->kind == SPAN_ZERO)
		return is_zero(span->start, span->words);
	return span->kind == SPAN_VALUES || peeks_equal(span, copy);
}

/* Returns where its copy goes, or NULL. */
static uintptr_t *add_span(enum span_kind kind, uintptr_t start, size_t words)
{
	static size_t most_peeked;
	const struct span_of_roots span = { recording.source, start, copies.count, words, kind };

	if (kind == SPAN_PEEKED)
		most_peeked = max_size(most_peeked, span.words);
	recording.has_failed |=
		words > MOST_WATCHED / WORD || copies.count > UINT32_MAX ||
		!array_reserve(&copies.items, &copies.bytes,
			       (copies.count + copied_words(&span) + most_peeked + 1) * WORD);
	if (recording.has_failed || (recording.has_failed = !array_append(spans, span)))
		return NULL;
	recording.source->span_count++;
	copies.count += copied_words(&span);
	return copies.items + copies.count - copied_words(&span);
}

reads_any_memory static void add_copy(enum span_kind kind, struct range memory)
{
	uintptr_t *copy =
		range_size(memory) ? add_span(kind, memory.start, range_size(memory) / WORD) : NULL;

	for (uintptr_t at = memory.start; copy && at < memory.end; at += WORD)
		*copy++ = word_at(at);
}

/* A narrow reference may lie in half a word at either end. */
static struct range words_around(struct range memory)
{
	memory = whole_halves(memory);
	if (!range_size(memory))
		return (struct range){ 0 };
	return (struct range){ align_down(memory.start, WORD), align_up(memory.end, WORD) };
}

void idle_watch(struct range memory)
{
	if (!recording.source)
		return;
	memory = words_around(memory);
	recording.has_failed |= range_size(memory) > MOST_WATCHED;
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
	memory = words_around(memory);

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

/* A record that fails may leave the cache filled: that serves this scan, and the next drops it. */
static enum stillness record(struct idle_source *source, struct root_visitor *visitor)
{
	const uint64_t lookaheads = lookahead_count();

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

	enum stillness outcome = is_good ? IS_SETTLED : CANNOT_SETTLE;

	/* The kernel may have written between the copy and the scan. */
	for (size_t i = source->first_span; outcome == IS_SETTLED && i < spans.count; i++)
		if (!is_unchanged(&spans.items[i]))
			outcome = HAS_RUN;
	source->is_restless = outcome != IS_SETTLED;
	if (outcome == IS_SETTLED)
		settled_sources++;
	else
		forget_spans(source);
	return outcome;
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
		*stillness = record(source, visitor);
		return;
	}
	if (*stillness == HAS_RUN)
		*stillness = WAS_SEEN_STILL;
	kind->scan(source, visitor);
}

void idle_guess(struct idle_source *source, bool is_settled,
		void (*scan)(struct idle_source *source, struct root_visitor *visitor),
		struct root_visitor *visitor)
{
	if (!is_settled) {
		scan(source, visitor);
		source->guesses = recording.source ? recording.values.count : 0;
	} else if (source->guesses) {
		size_t values = spans.items[source->first_span + source->span_count - 1].copy;

		for (size_t i = 0; i < source->guesses; i++)
			scan_address(copies.items[values + i], visitor);
	}
}

static void compact(void)
{
	const struct idle_source *last = NULL;
	const size_t count = spans.count;

	spans.count = copies.count = forgotten_spans = 0;
	for (size_t i = 0; i < count; i++) {
		struct span_of_roots span = spans.items[i];

		if (!span.source)
			continue;
		if (span.source != last)
			span.source->first_span = spans.count;
		last = span.source;
		memmove(copies.items + copies.count, copies.items + span.copy,
			copied_words(&span) * WORD);
		span.copy = copies.count;
		copies.count += copied_words(&span);
		spans.items[spans.count++] = span;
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
			visit_plain_word(visitor, *value);
}

static force_inline void prefetch_span(const struct span_of_roots *span)
{
	uintptr_t end = span->start + min_size((size_t)span->words * WORD, BYTES_AHEAD);

	if (span->source && span->kind != SPAN_VALUES)
		for (uintptr_t at = align_down(span->start, CACHE_LINE); at < end; at += CACHE_LINE)
			prefetch(at);
}

/* Most of its time goes in walks of page tables, which several CPUs do side by side. */
reads_any_memory static void compare_spans(unsigned int worker, void *claimed)
{
	size_t first;

	(void)worker;
	while ((first = __atomic_fetch_add((size_t *)claimed, SPANS_PER_CLAIM, __ATOMIC_RELAXED)) <
	       spans.count) {
		struct span_of_roots *span = spans.items + first;
		const struct span_of_roots *end =
			span + min_size(spans.count - first, SPANS_PER_CLAIM);

		for (const struct span_of_roots *ahead = span; span < end; span++) {
			for (; ahead < end && ahead < span + SPANS_AHEAD; ahead++)
				prefetch_span(ahead);
			if (span->source && span->kind != SPAN_PEEKED &&
			    unlikely(!is_unchanged(span)))
				span->kind = SPAN_CHANGED;
		}
	}
}

/*
 * A stale word may also have pointed beyond the heap, so the caches must cover all of it.
 * Returns false if it has outgrown them.
 */
static bool cover_heap(void)
{
	const struct range now = heap_range();
	const size_t margin = GIB + 4 * range_size(now);

	if (covered.start <= now.start && now.end <= covered.end)
		return true;
	covered = range_overlap(heap.memory ? heap.memory->whole : now,
				(struct range){ left_of(now.start, margin), now.end + margin });
	return false;
}

void idle_check(struct root_visitor *visitor)
{
	const bool has_heap_grown = !cover_heap();
	size_t claimed = 0;

	if (forgotten_spans > spans.count / 4)
		compact();
	if (spans.count > 2 * SPANS_PER_CLAIM && workers_awake() > 1)
		workers_run(compare_spans, &claimed);
	else
		compare_spans(0, &claimed);
	for (size_t i = 0; i < spans.count; i++) {
		const struct span_of_roots *span = &spans.items[i];
		struct idle_source *source = span->source;

		if (!source)
			continue;
		if (unlikely(has_heap_grown || span->kind == SPAN_CHANGED ||
			     (span->kind == SPAN_PEEKED && !is_unchanged(span)))) {
			idle_forget(source);
			source->kind->on_change(source);
		} else if (span->kind == SPAN_VALUES && visitor->since) {
			report_again(copies.items + span->copy, span->words, visitor);
		}
	}
	reuses += settled_sources;
}

uint64_t idle_reuses(void)
{
	return reuses;
}
