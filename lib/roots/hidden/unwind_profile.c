// SPDX-License-Identifier: MIT
#include "roots/hidden/unwind_profile.h"

#include "roots/hidden/code.h"

#include <stdlib.h>

/* Larger constants are those of hashes and divisions. */
enum { MAX_SCALE = 1 << 16, MAX_OFFSET = 1 << 30, MAX_STRIDE = 4096 };

struct survey {
	struct code_visitor visitor;
	struct profile *profile;
	struct range code;
	int32_t base_to_end;
	bool has_frame;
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

static void note_fact(struct code_visitor *visitor, enum code_fact fact, intptr_t number)
{
	struct survey *survey = (struct survey *)visitor;
	struct profile *profile = survey->profile;

	switch (fact) {
	case CODE_SLOT:
	case CODE_HALF_SLOT:
		profile->knows_slots &=
			add_number(fact == CODE_SLOT ? &profile->slots : &profile->half_slots,
				   (int32_t)(number - survey->base_to_end));
		break;
	case CODE_VECTOR_SLOT:
		profile->lacks_vector_slots |= !add_number(&profile->vector_slots,
							   (int32_t)(number - survey->base_to_end));
		break;
	case CODE_REALIGNS:
		profile->knows_slots = false;
		break;
	case CODE_DISPLACEMENT:
		add_offset(profile, &survey->displacements, number);
		break;
	case CODE_INDEXED_DISPLACEMENT:
		if (labs(number) > PROFILE_NEAR && labs(number) <= MAX_OFFSET)
			add_far(&profile->far_indexed, number);
		break;
	case CODE_STRIDE:
	case CODE_STEP:
		if (fact == CODE_STRIDE && labs(number) > 8 && labs(number) <= MAX_STRIDE)
			add_number(&survey->strides, number);
		if (labs(number) > profile->stride && labs(number) <= MAX_STRIDE)
			profile->stride = labs(number);
		/* For a[i - 7] a pointer is set back by seven elements, long before its use. */
		add_offset(profile, &survey->steps, number);
		add_offset(profile, &survey->steps, -number);
		break;
	case CODE_SCALE:
		survey->subtracts |= number == -1;
		add_scale(profile, number);
		/* The same, for a[i - k]. */
		if (number < -1)
			add_scale(profile, -(uintptr_t)number);
		break;
	case CODE_FACTOR:
		survey->factors |= 1u << number;
		break;
	case CODE_RETURN:
		profile->returns = true;
		break;
	case CODE_JUMP:
		/* With a frame, that is no tail call, but the way to the function's cold part. */
		profile->is_partial |= survey->has_frame && !range_contains(survey->code, number);
		break;
	}
}

static bool survey_row(const struct unwind_row *row, void *data)
{
	struct survey *survey = data;
	struct profile *profile = survey->profile;
	struct unwind_rule cfa = row->cfa;

	survey->base_to_end = cfa.offset;
	survey->has_frame = cfa.kind != RULE_REGISTER || cfa.base != context_abi.sp ||
			    cfa.offset != (int32_t)context_abi.entry_frame;
	if (cfa.kind != RULE_REGISTER ||
	    (cfa.base != context_abi.sp && cfa.base != context_abi.frame_pointer))
		profile->knows_slots = false;

	/* Code that starts with a frame is the cold part of some function. */
	if (!code_survey(row->code, cfa.base, &survey->visitor) ||
	    (survey->has_frame && row->code.start == survey->code.start)) {
		profile->knows_slots = false;
		profile->is_partial = true;
	}
	return true;
}

void profile_function(const struct unwind_function *function, struct profile *profile)
{
	struct survey survey = { .visitor = { note_fact },
				 .profile = profile,
				 .code = function->code };

	*profile = (struct profile){ .knows_slots = true };
	if (!function->is_readable || !unwind_each_row(function, survey_row, &survey))
		*profile = (struct profile){ .is_partial = true };
	profile->near = (struct span){ survey.displacements.low + survey.steps.low,
				       survey.displacements.high + survey.steps.high };

	const size_t single = profile->scales.count;

	for (uint32_t left = survey.factors; left; left &= left - 1)
		for (size_t i = 0; i < single; i++)
			if (is_power_of_two(profile->scales.at[i]))
				add_scale(profile,
					  (intptr_t)profile->scales.at[i] * __builtin_ctz(left));

	/* Shifts and subtractions can multiply by any size of element: a stride gives it away. */
	for (size_t i = 0; survey.subtracts && i < survey.strides.count; i++)
		add_scale(profile, survey.strides.at[i]);
}
