// SPDX-License-Identifier: MIT
#include "roots/hidden/unwind_profile.h"

#include "roots/hidden/code.h"
#include "roots/words.h"

#include <stdlib.h>

/* Larger constants are those of hashes and divisions. */
enum { MAX_SCALE = 1 << 16, MAX_OFFSET = 1 << 30, MAX_STRIDE = 4096 };
enum { ODD_FACTORS = 1 << 3 | 1 << 5 | 1 << 9 };

struct survey {
	struct profile *profile;
	bool subtracts;
	struct numbers strides;
	uint32_t factors; /* a bit for each */
	struct span displacements, steps; /* the near ones */
};

static bool add_number(struct numbers *numbers, int32_t number)
{
	for (size_t i = 0; i < numbers->count; i++)
		if (numbers->at[i] == number)
			return true;
	if (numbers->count == PROFILE_NUMBERS)
		return false;
	numbers->at[numbers->count++] = number;
	return true;
}

static void add_scale(struct profile *profile, intptr_t scale)
{
	if (scale && scale >= -MAX_SCALE && scale <= MAX_SCALE)
		profile->lacks_scales |= !add_number(&profile->scales, scale);
}

static int64_t gap_before(const struct span *span)
{
	return (int64_t)span->low - span[-1].high;
}

/* Joins the two spans that are closest, if they are close or there are too many. */
static void add_far(struct spans *spans, int32_t offset)
{
	struct span *far = spans->at, *end = far + spans->count, *at = far;

	while (at < end && at->high < offset)
		at++;
	if (at < end && at->low <= offset)
		return;
	memmove(at + 1, at, (end++ - at) * sizeof(*at));
	*at = (struct span){ offset, offset };
	if (++spans->count == 1)
		return;

	struct span *closest = far + 1;

	for (at = closest; at < end; at++)
		if (gap_before(at) < gap_before(closest))
			closest = at;
	if (spans->count > PROFILE_SPANS || gap_before(closest) < CACHE_LINE) {
		closest[-1].high = closest->high;
		memmove(closest, closest + 1, (end - closest - 1) * sizeof(*at));
		spans->count--;
	}
}

static void add_offset(struct profile *profile, struct span *near, intptr_t offset)
{
	if (labs(offset) > MAX_OFFSET)
		return;
	if (labs(offset) > PROFILE_NEAR)
		add_far(&profile->far, offset);
	else if (offset < near->low)
		near->low = offset;
	else if (offset > near->high)
		near->high = offset;
}

static void note_slots(struct profile *profile, const struct code_facts *facts, int32_t base_to_end)
{
	const intptr_t first = facts->offset - base_to_end;
	const intptr_t end = first + max_size(facts->vector_size, WORD);

	if (facts->uses_word || facts->loads_half_word)
		profile->knows_slots &= add_number(
			facts->uses_word ? &profile->slots : &profile->half_slots, first);
	if (facts->vector_size)
		profile->lacks_vector_slots |=
			!add_number(&profile->vector_slots, first) ||
			!add_number(&profile->vector_slots, first + facts->vector_size - WORD);
	if (end > profile->argument_bytes &&
	    (facts->uses_word || facts->loads_half_word || facts->vector_size))
		profile->argument_bytes = end;
	profile->knows_slots &= !facts->realigns;
}

static void note_constants(struct survey *survey, const struct code_facts *facts)
{
	struct profile *profile = survey->profile;
	const intptr_t indexed = facts->indexed_displacement, stride = labs(facts->step);

	add_offset(profile, &survey->displacements, facts->displacement);
	profile->has_odd_offsets |= (facts->displacement | facts->step | facts->offset) & 3;
	if (labs(indexed) > PROFILE_NEAR && labs(indexed) <= MAX_OFFSET)
		add_far(&profile->far_indexed, indexed);

	if (facts->steps_in_place && stride && stride <= MAX_STRIDE)
		add_number(&survey->strides, facts->step);
	if (stride > profile->stride && stride <= MAX_STRIDE)
		profile->stride = stride;
	/* For a[i - 7] a pointer is set back by seven elements, long before its use. */
	add_offset(profile, &survey->steps, facts->step);
	add_offset(profile, &survey->steps, -facts->step);

	add_scale(profile, facts->index_scale);
	add_scale(profile, facts->scale);
	/* The same, for a[i - k]. */
	if (facts->scale < -1)
		add_scale(profile, -(uintptr_t)facts->scale);
	survey->subtracts |= facts->scale == -1;
	survey->factors |= 1u << facts->factor;
}

static void survey_row(struct survey *survey, const struct unwind_row *row, struct range function)
{
	struct profile *profile = survey->profile;
	const struct unwind_rule cfa = row->cfa;
	const bool has_frame = cfa.kind != RULE_REGISTER || cfa.base != context_abi.sp ||
			       cfa.offset != (int32_t)context_abi.entry_frame;
	struct range code = row->code;

	if (cfa.kind != RULE_REGISTER ||
	    (cfa.base != context_abi.sp && cfa.base != context_abi.frame_pointer))
		profile->knows_slots = false;
	for (struct code_facts facts; range_size(code) && code_next(&code, cfa.base, &facts);) {
		note_slots(profile, &facts, cfa.offset);
		note_constants(survey, &facts);
		profile->returns |= facts.returns;
		/* With a frame, that is no tail call, but the way to the function's cold part. */
		profile->is_partial |=
			has_frame && facts.target && !range_contains(function, facts.target);
	}
	/* Code that starts with a frame is the cold part of some function. */
	if (range_size(code) || (has_frame && row->code.start == function.start)) {
		profile->knows_slots = false;
		profile->is_partial = true;
	}
}

void profile_function(const struct unwind_function *function, struct profile *profile)
{
	struct survey survey = { .profile = profile };
	struct unwind_rows rows;

	*profile = (struct profile){ .knows_slots = true };
	for (unwind_rows_begin(&rows, function); function->is_readable && unwind_rows_next(&rows);)
		survey_row(&survey, &rows.row, function->code);
	if (!function->is_readable || rows.program.failed)
		*profile = (struct profile){ .is_partial = true };
	profile->near = (struct span){ survey.displacements.low + survey.steps.low,
				       survey.displacements.high + survey.steps.high };

	const size_t single = profile->scales.count;

	for (uint32_t left = survey.factors; left; left &= left - 1)
		for (size_t i = 0; i < single; i++)
			if (is_power_of_two(profile->scales.at[i]))
				add_scale(profile,
					  (intptr_t)profile->scales.at[i] * __builtin_ctz(left));

	/*
	 * Shifts and subtractions can multiply by any size of element, and so can odd factors and
	 * additions: 28 is 9 * 3 + 1. A stride gives that size away.
	 */
	const bool may_multiply = survey.subtracts || survey.factors & ODD_FACTORS;

	for (size_t i = 0; may_multiply && i < survey.strides.count; i++) {
		const int32_t step = survey.strides.at[i];

		/* An array that is walked down may have the elements of an indexed one. */
		if (abs(step) > WORD) {
			add_scale(profile, step);
			add_scale(profile, abs(step));
		}
		if (survey.subtracts && profile->shared_step_count < PROFILE_STEPS)
			profile->shared_steps[profile->shared_step_count++] = step;
	}
}
