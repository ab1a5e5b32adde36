/* SPDX-License-Identifier: MIT */
/* The sizing and pacing model, fed with made-up measurements. There is no heap. */
#pragma once
#include "support/child.h"

#include "collector/collectors.h"
#include "policy/policy.h"

#include <string.h>

#define NONE SIZE_MAX

static struct options settings;
static struct policy model;
static struct measurements now;
static const size_t no_ages[SAMPLED_AGES];

static inline void expect_near(const char *row, const char *what, double value, double expected)
{
	if (!(value >= expected * 0.99 && value <= expected * 1.01))
		fail_msg("%s: %s is %.0f, not %.0f", row, what, value, expected);
}

#define EXPECT(row, value, expected) expect_near(row, #value, value, expected)

static inline int init_on(const char *text, size_t ram, size_t cgroup, size_t address_space)
{
	const struct collector *all[] = { sticky_collector(NULL), &serial_collector,
					  &parallel_collector,	  &cms_collector,
					  &g1_collector,	  &z_collector };
	size_t i = 0;

	options_reset(&settings);
	assert_int_equal(options_parse(&settings, text), 0);
	while (strcmp(all[i]->name, settings.collector) != 0)
		i++;
	return policy_init(&model, &all[i]->traits, &settings,
			   &(struct limits){ ram, cgroup, .address_space = address_space });
}

static inline void set_old(size_t bytes)
{
	now.old_used = now.old_footprint = now.old_regions = now.used_regions = bytes;
	now.available_regions = left_of(model.bounds.max, bytes);
}

/* A heap of up to 1 GiB, in which a full collection has just found so much. */
static inline void start_with(const char *text, size_t live)
{
	assert_int_equal(init_on(text, 4 * GIB, NONE, NONE), 0);
	now = (struct measurements){ .now_ns = NS_PER_SECOND, .weight = 1 };
	set_old(0);
	policy_start(&model, &now);
	set_old(live);
	policy_after_full(&model, &now, 0, true, 0);
}

/* The program fills eden at a byte in each nanosecond, and what survives is promoted. */
static inline void collect_young(double survival, double ns_per_copied_byte, uint64_t fixed_ns)
{
	size_t eden = model.sizes.eden_size, copied = (double)eden * survival;
	uint64_t tracing = (double)copied * ns_per_copied_byte;

	now.now_ns += eden + tracing + fixed_ns;
	policy_after_young(&model, &now,
			   &(struct young_sample){ .eden = eden,
						   .from_eden = copied,
						   .promoted = copied,
						   .bytes_by_age = no_ages,
						   .tracing_ns = tracing,
						   .pause_ns = tracing + fixed_ns },
			   0);
}

static inline void end_marking(size_t live)
{
	policy_cycle_begins(&model, &now);
	policy_after_marking(&model, &now, live, live);
}
