// SPDX-License-Identifier: MIT
/* The library does without libm. Both functions here are right to about seven digits. */
#include "space/sampler.h"

#define LN_2 0.6931471805599453

size_t sample_interval;
__thread struct sampler sampler;

/* Of a number from 1 to 2, by the series of 2 artanh. */
static double logarithm(double number)
{
	double ratio = (number - 1) / (number + 1), sum = 0;

	for (int odd = 13; odd > 0; odd -= 2)
		sum = sum * ratio * ratio + 1.0 / odd;
	return 2 * ratio * sum;
}

/* With a mean of 1. The state is a count, which looks like no pointer. */
static double draw_exponential(void)
{
	static uint64_t draws;
	uint64_t random = scramble(__atomic_add_fetch(&draws, 1, __ATOMIC_RELAXED) * GOLDEN_RATIO);
	unsigned int exponent = floor_log2(random);

	return (64 - exponent) * LN_2 -
	       logarithm((double)random / (double)(UINT64_C(1) << exponent));
}

void sampler_draw(void)
{
	sampler.interval = READ_ONCE(sample_interval);
	sampler.distance = (size_t)(draw_exponential() * (double)sampler.interval);
}

size_t sampler_pass(size_t bytes)
{
	if (sampler.interval != READ_ONCE(sample_interval))
		sampler_draw();

	size_t before = sampler.distance;

	if (sampler_skip(bytes))
		return bytes;
	sampler_draw();
	return min_size(before, bytes);
}

/* The chance is 1 - exp(-size / interval). Two halves are both missed with the square of that. */
double sampler_weight(size_t size, size_t interval)
{
	double points = (double)size / (double)interval;
	unsigned int halvings = 0;

	for (; points > 0.01; halvings++)
		points /= 2;

	double chance = points * (1 - points / 2 * (1 - points / 3));

	while (halvings--)
		chance *= 2 - chance;
	return 1 / chance;
}
