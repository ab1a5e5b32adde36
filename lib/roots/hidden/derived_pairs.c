// SPDX-License-Identifier: MIT
#include "roots/hidden/derived_pairs.h"

#include "base/bitmap.h"
#include "heap/object.h"
#include "roots/words.h"

#include <stdlib.h>
#include <string.h>

/* No address, nor a small multiple of one, is as large. Text and most doubles are. */
#define VALUE_LIMIT ((uintptr_t)1 << 52)

/* Of memory with too many values, only neighbours near its start are paired. */
enum { WINDOW = 32 * WORD };
enum { MERGED_BYTES = 512 };
/* For walks that arrays share: the largest count of steps, and what a frame may cost. */
enum { MAX_COUNT = 1 << 27, MAX_SHARED_SUMS = 1 << 16 };

static void report(const struct pairs *pairs, struct range range)
{
	pairs->visitor->is_inferring = true;
	pairs->visitor->visit(pairs->visitor, (struct range){ range.start << pairs->shift,
							      range.end << pairs->shift });
	pairs->visitor->is_inferring = false;
}

/*
 * Most results overlap an earlier one, and each report costs the collector a search for objects.
 * So a range waits, in a place that its start picks, until one that it does not touch needs that.
 * No object fits in a gap of less than a granule.
 */
static force_inline void add_range(struct pairs *pairs, struct range range)
{
	const size_t place = hash_word(range.start / MERGED_BYTES, PAIRS_WAITING_BITS);
	struct range *waiting = &pairs->waiting[place];

	if (!(pairs->taken & bit_mask(place))) {
		pairs->taken |= bit_mask(place);
	} else if (range.start < waiting->end + GRANULE && waiting->start < range.end + GRANULE) {
		range.start = min_size(range.start, waiting->start);
		range.end = max_size(range.end, waiting->end);
	} else {
		report(pairs, *waiting);
	}
	*waiting = range;
}

static force_inline void add_sum(struct pairs *pairs, intptr_t sum, struct span offsets)
{
	/* The byte before counts too, as it does for a plain word. */
	intptr_t first = sum + offsets.low - 1;

	add_range(pairs, (struct range){ first > 0 ? first : 0, sum + offsets.high + 1 });
}

/*
 * Finds each a + b * scale + offset. One pass does it: as the product grows, the values of a that
 * fit fall.
 */
static force_inline void try_scale(struct pairs *pairs, intptr_t scale, struct span offsets)
{
	const intptr_t low = pairs->start - offsets.high, high = pairs->end - offsets.low;
	const intptr_t *values = pairs->values, step = scale < 0 ? -1 : 1;
	size_t fitting = pairs->value_count;
	const intptr_t *b = scale < 0 ? values + fitting - 1 : values;

	for (size_t left = fitting; left--; b += step) {
		intptr_t product;

		if (__builtin_mul_overflow(*b, scale, &product) ||
		    product + 2 * VALUE_LIMIT > 4 * VALUE_LIMIT)
			continue;
		while (values[fitting - 1] + product > high)
			if (!--fitting)
				return;
		for (size_t a = fitting; a && values[a - 1] + product >= low; a--)
			add_sum(pairs, values[a - 1] + product, offsets);
	}
}

static struct span add_spans(struct span a, struct span b)
{
	return (struct span){ a.low + b.low, a.high + b.high };
}

static force_inline void try_singles(struct pairs *pairs, struct span offsets)
{
	const intptr_t low = pairs->start - offsets.high, high = pairs->end - offsets.low;

	for (size_t i = 0; i < pairs->value_count; i++)
		if (pairs->values[i] >= low && pairs->values[i] <= high)
			add_sum(pairs, pairs->values[i], offsets);
}

static void try_pairs(struct pairs *pairs, const struct numbers *scales, struct span offsets)
{
	for (size_t i = 0; i < scales->count; i++) {
		/* The index may be one step short of the object, or one beyond it. */
		int32_t scale = scales->at[i];

		try_scale(pairs, scale,
			  add_spans(offsets, (struct span){ -abs(scale), abs(scale) }));
	}
}

/* Returns false if there is no room. */
static force_inline bool add_value(struct pairs *pairs, intptr_t value, size_t most)
{
	intptr_t *values = pairs->values;
	size_t at = 0;

	/* clang leaves out the two bits of an index that a factor such as 28 will shift out. */
	value = (intptr_t)((uintptr_t)value << 2) >> 2;
	if (!value || value + VALUE_LIMIT >= 2 * VALUE_LIMIT)
		return true;
	for (size_t high = pairs->value_count; at < high;) {
		size_t middle = (at + high) / 2;

		if (values[middle] == value)
			return true;
		if (values[middle] < value)
			at = middle + 1;
		else
			high = middle;
	}
	if (pairs->value_count == most)
		return false;
	/* A frame has few values, so a call of memmove would cost more. */
	for (size_t count = ++pairs->value_count; at < count; at++) {
		intptr_t next = values[at];

		values[at] = value;
		value = next;
	}
	return true;
}

/* The indexes of the values from `low` up to `high`, without that. */
static struct range values_between(const struct pairs *pairs, intptr_t low, intptr_t high)
{
	struct range indexes = { 0, 0 };

	for (size_t i = 0; i < pairs->value_count; i++) {
		indexes.start += pairs->values[i] < low;
		indexes.end += pairs->values[i] < high;
	}
	return indexes;
}

static void try_sum(struct pairs *pairs, intptr_t sum, struct span offsets)
{
	if (sum + offsets.high >= pairs->start && sum + offsets.low <= pairs->end)
		add_sum(pairs, sum, offsets);
}

/* What may be added to the sum: a far constant, or a count of steps. Returns how many it tried. */
static size_t try_lags(struct pairs *pairs, const struct profile *profile, intptr_t sum,
		       struct range counts)
{
	const intptr_t step = profile->stride;
	const struct span near = add_spans(profile->near, (struct span){ -step, step });

	/* Most sums are far from the heap, and need no more work. */
	if (sum < pairs->start / 2 || sum > pairs->end + pairs->start / 2)
		return 1;
	for (size_t i = 0; i < profile->far.count; i++)
		try_sum(pairs, sum, add_spans(profile->far.at[i], near));
	for (size_t i = 0; i < profile->shared_step_count; i++)
		for (size_t count = counts.start; count < counts.end; count++) {
			const intptr_t lag = pairs->values[count] * profile->shared_steps[i];

			try_sum(pairs, sum + lag, near);
			try_sum(pairs, sum - lag, near);
		}
	return 1 + profile->far.count + 2 * profile->shared_step_count * range_size(counts);
}

/*
 * To gcc a decoded reference is a mere number, so it walks several arrays with one pointer and
 * their distances from that. For b[i - k], such a sum gets to its array only after k steps.
 */
static void try_shared_walks(struct pairs *pairs, const struct profile *profile)
{
	const struct range counts = values_between(pairs, -MAX_COUNT, MAX_COUNT);
	const struct range walkers = values_between(pairs, MAX_COUNT, NARROW_REACH);
	size_t tried = 0;

	for (size_t walker = walkers.start; walker < walkers.end; walker++)
		for (size_t i = 0; i < pairs->value_count && tried < MAX_SHARED_SUMS; i++)
			for (int sign = -1; sign <= 1; sign += 2)
				tried += try_lags(pairs, profile,
						  pairs->values[i] + sign * pairs->values[walker],
						  counts);
}

static force_inline void try_sums(struct pairs *pairs, const struct profile *profile, bool is_wide)
{
	static const struct numbers any_code = { 5, { 1, 2, 4, 8, -1 } };
	struct span near = profile->near;

	if (is_wide || profile->is_partial) {
		const int32_t reach = PROFILE_NEAR >> pairs->shift;

		near.low = near.low < -reach ? near.low : -reach;
		near.high = near.high > reach ? near.high : reach;
		try_pairs(pairs, &any_code, near);
	}
	try_pairs(pairs, &profile->scales, near);
	try_singles(pairs, near);

	/* A step may come between the stop and the access. */
	near = (struct span){ near.low - profile->stride, near.high + profile->stride };
	for (size_t i = 0; i < profile->far.count; i++)
		try_singles(pairs, add_spans(profile->far.at[i], near));
	for (size_t i = 0; i < profile->far_indexed.count; i++)
		try_pairs(pairs, &profile->scales, add_spans(profile->far_indexed.at[i], near));
}

static void report_waiting(struct pairs *pairs)
{
	for (; pairs->taken; pairs->taken &= pairs->taken - 1)
		report(pairs, pairs->waiting[__builtin_ctzll(pairs->taken)]);
}

/* Sums and bounds then count in units of 2 to this power. */
static void set_shift(struct pairs *pairs, unsigned int shift)
{
	pairs->shift = shift;
	pairs->start = min_size(pairs->visitor->bounds.start, VALUE_LIMIT) >> shift;
	pairs->end = min_size(pairs->visitor->bounds.end, VALUE_LIMIT) >> shift;
}

static bool may_scale_by(const struct profile *profile, int32_t scale)
{
	for (size_t i = 0; i < profile->scales.count; i++)
		if (profile->scales.at[i] == scale)
			return true;
	return profile->is_partial;
}

/*
 * Each value that lies anywhere near a reference joins the group decoded. gcc 14 also adds two
 * references, to subtract one later, and decodes in two steps around an index: (r * 2 + i) * 4.
 */
static void add_decoded(struct pairs *pairs, const struct profile *profile)
{
	const intptr_t margin = pairs->start / 2;
	const intptr_t high = pairs->end * (may_scale_by(profile, -1) ? 2 : 1) + margin;
	const struct range sources = values_between(pairs, margin >> NARROW_SHIFT, high / 2);
	const bool has_shift[NARROW_SHIFT + 1] = { false, may_scale_by(profile, 2),
						   may_scale_by(profile, 4), true };

	/* Each goes in above its source, and so leaves the rest of those in place. */
	for (size_t i = sources.end; i-- > sources.start;)
		for (unsigned int shift = 1; shift <= NARROW_SHIFT; shift++) {
			const intptr_t decoded = pairs->values[i] << shift;
			/* Not so low that a whole reference would pass for a half decoded one. */
			const intptr_t low = shift == NARROW_SHIFT ? margin : margin + margin / 2;

			if (has_shift[shift] && decoded >= low && decoded < high)
				add_value(pairs, decoded, ARRAY_SIZE(pairs->values));
		}
}

/*
 * A compiler may add to a narrow reference before it decodes it, and again after. So the sums are
 * tried as references too.
 */
static no_inline void try_narrow(struct pairs *pairs, const struct profile *profile, bool is_wide)
{
	const intptr_t margin = pairs->start / 2;
	const struct range encoded = values_between(pairs, margin >> NARROW_SHIFT,
						    (pairs->end + margin) >> NARROW_SHIFT);

	if (profile->shared_step_count)
		try_shared_walks(pairs, profile);
	if (range_size(encoded)) {
		report_waiting(pairs);
		set_shift(pairs, NARROW_SHIFT);
		try_sums(pairs, profile, is_wide);
		report_waiting(pairs);
		set_shift(pairs, 0);
	}
	add_decoded(pairs, profile);
}

static void try_group(struct pairs *pairs, const struct profile *profile, bool is_wide)
{
	if (heap.is_narrow)
		try_narrow(pairs, profile, is_wide);
	try_sums(pairs, profile, is_wide);
	pairs->value_count = 0;
}

void pairs_begin(struct pairs *pairs, struct root_visitor *visitor)
{
	pairs->visitor = visitor;
	set_shift(pairs, 0);
	pairs->is_incomplete = false;
	pairs->value_count = pairs->taken = 0;
}

void pairs_add(struct pairs *pairs, uintptr_t value)
{
	bool fits = add_value(pairs, value, PAIRS_MAX_VALUES);

	ASSERT(fits);
}

reads_any_memory static bool add_words(struct pairs *pairs, struct range memory)
{
	memory = whole_words(memory);
	while (range_size(memory) && add_value(pairs, word_at(memory.start), PAIRS_MAX_VALUES))
		memory.start += WORD;
	return !range_size(memory);
}

static no_inline void add_memory(struct pairs *pairs, const struct profile *profile, bool is_wide,
				 struct range memory)
{
	intptr_t registers[CONTEXT_REGISTERS];
	const size_t count = pairs->value_count;

	ASSERT(count <= CONTEXT_REGISTERS);
	memcpy(registers, pairs->values, count * sizeof(*registers));
	if (add_words(pairs, memory))
		return;

	/* Nothing will move, but an object with no other reference should still live. */
	pairs->is_incomplete = true;
	memory.end = min_size(memory.end, memory.start + PAIRS_WINDOWED_SIZE);
	for (uintptr_t at = memory.start; at < memory.end; at += WINDOW / 2) {
		memcpy(pairs->values, registers, count * sizeof(*registers));
		pairs->value_count = count;
		add_words(pairs, (struct range){ at, min_size(at + WINDOW, memory.end) });
		try_group(pairs, profile, is_wide);
	}
}

void pairs_end_group(struct pairs *pairs, const struct profile *profile, bool is_wide,
		     struct range memory)
{
	static const struct profile unknown;

	profile = profile ?: &unknown;
	pairs->is_incomplete |= profile->lacks_scales;
	if (range_size(memory))
		add_memory(pairs, profile, is_wide, memory);
	try_group(pairs, profile, is_wide);
}

bool pairs_end(struct pairs *pairs)
{
	report_waiting(pairs);
	return !pairs->is_incomplete;
}
