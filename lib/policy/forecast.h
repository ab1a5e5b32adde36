/* SPDX-License-Identifier: MIT */
/* A moving average, and how far samples stray from it. */
#pragma once
#include <stdbool.h>

struct forecast {
	double mean, deviation;
	bool has_samples; /* until then `mean` is a guess */
};

static inline void forecast_add(struct forecast *forecast, double sample)
{
	double error = sample - forecast->mean;

	forecast->mean += forecast->has_samples ? error / 3 : error;
	if (forecast->has_samples)
		forecast->deviation += (__builtin_fabs(error) - forecast->deviation) / 3;
	forecast->has_samples = true;
}

/* A value that the next sample will seldom exceed by much. */
static inline double forecast_high(const struct forecast *forecast)
{
	return forecast->mean + forecast->deviation;
}
