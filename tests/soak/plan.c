// SPDX-License-Identifier: MIT
#include "base/base.h"
#include "soak/soak.h"
#include "support/shadow_objects.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ONE_OF(type, random, ...) \
	((type[]){ __VA_ARGS__ }[random_below(random, ARRAY_SIZE(((type[]){ __VA_ARGS__ })))])

enum { LEAST_HEAP_MIB = 32, LINKS_PER_HEAP_MIB = 300 };

/* The two lengths share no factor, so consecutive seeds go through all pairs. */
static const char *const collectors[] = { "g1",	      "sticky", "z",	  "cms", "z",
					  "parallel", "g1",	"sticky", "z",	 "serial" };
static const char *const barriers[] = { "kmod",	   "uffd",     "softdirty", "none",
					"kmod-wp", "mprotect", "software" };

/* Each is set in one case of `rarity`, to one of its values. */
static const struct {
	const char *key;
	unsigned int rarity;
	const char *values[6];
} choices[] = {
	{ "moving", 10, { "0" } },
	{ "workers", 2, { "1", "2", "3", "4", "8", "16" } },
	{ "concurrent-workers", 2, { "1", "2", "3", "8" } },
	{ "pause-target", 3, { "100us", "500us", "5ms", "1s" } },
	{ "marking-trigger", 2, { "1", "1", "1", "20", "60", "100" } },
	{ "relocation-limit", 1, { "100", "100", "100", "80", "50", "25" } },
	{ "cms-compact", 4, { "0" } },
	{ "cms-fulls-before-compaction", 4, { "1", "5" } },
	{ "young-size", 3, { "256k", "1m", "4m", "12m" } },
	{ "young-ratio", 5, { "1", "7", "100" } },
	{ "survivor-ratio", 5, { "1", "3", "100" } },
	{ "tenuring-threshold", 2, { "0", "1", "3" } },
	{ "adaptive", 6, { "0" } },
	{ "large-object", 4, { "1k", "4k", "100k", "16m" } },
	{ "region-size", 2, { "64k", "128k", "256k", "1m", "2m" } },
	{ "heap-min", 4, { "1m", "32m" } },
	{ "heap-slack", 4, { "10", "100", "1000" } },
	{ "soft-ms-per-mib", 2, { "0", "1" } },
	{ "finalizer-thread", 4, { "0" } },
	{ "stop-signal", 8, { "10", "40" } },
	{ "log", 8, { "/dev/null,log-detail=all" } },
	{ "verify", 6, { "1" } },
	/* The largest only poisons what is freed, and lets z relocate without rest. */
	{ "stress", 3, { "300", "20000", "1000000000", "1000000000", "1000000000" } },
	{ "sample", 6, { "64", "8k", "512k" } },
};

__attribute__((format(printf, 2, 3))) static void append(struct plan *plan, const char *format, ...)
{
	size_t length = strlen(plan->options);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(plan->options + length, sizeof(plan->options) - length, format, arguments);
	va_end(arguments);
}

static void draw_options(struct plan *plan, uint64_t *random)
{
	append(plan, "collector=%s,barrier=%s,heap-max=%um", plan->collector, plan->barrier,
	       (LEAST_HEAP_MIB + plan->chain_length / LINKS_PER_HEAP_MIB) *
		       ONE_OF(unsigned int, random, 1, 1, 1, 2, 4, 50));
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		size_t count = 1;

		while (count < ARRAY_SIZE(choices[i].values) && choices[i].values[count])
			count++;
		if (!random_below(random, choices[i].rarity))
			append(plan, ",%s=%s", choices[i].key,
			       choices[i].values[random_below(random, count)]);
	}
	/* Under software it would warn of the model's data that looks like pointers. */
	if (!random_below(random, 12) && strcmp(plan->barrier, "software") != 0)
		append(plan, ",audit=1");
	/* These two revoke pages only if they may fail system calls. */
	plan->forbids_system_calls = (plan->is_unprivileged && random_below(random, 2)) ||
				     !strcmp(plan->barrier, "mprotect");
	if (!random_below(random, 8))
		append(plan, ",relocation=pauses");
	else if (plan->forbids_system_calls)
		append(plan, ",relocation=concurrent");
}

static void draw_faults(struct plan *plan, uint64_t *random)
{
	if (!random_below(random, 4))
		return;
	plan->has_faults_at_start = !random_below(random, 3);
	for (int kind = 0; kind < FAULT_KINDS; kind++)
		plan->calls_per_fault[kind] = ONE_OF(unsigned int, random, 0, 2, 5, 30, 300);
	/* It is seldom called. */
	plan->calls_per_fault[FAULT_MREMAP] = min_size(plan->calls_per_fault[FAULT_MREMAP], 3);
}

static void draw_holders(struct plan *plan, uint64_t *random)
{
	plan->idle_threads = ONE_OF(unsigned int, random, 0, 0, 1, 3, 10, MOST_IDLE_THREADS);
	plan->fibers = ONE_OF(unsigned int, random, 0, 0, 0, 2, 20, MOST_FIBERS);
	plan->range_size = ONE_OF(size_t, random, 0, 0, 64 * KIB, MIB, 8 * MIB);
	plan->has_deep_stacks = random_below(random, 2);
}

struct plan plan_draw(uint64_t seed, unsigned int steps, bool is_solo)
{
	struct plan plan = { .seed = seed,
			     .collector = collectors[seed % ARRAY_SIZE(collectors)],
			     .barrier = barriers[seed % ARRAY_SIZE(barriers)] };
	uint64_t random = seed * UINT64_C(0x9e3779b97f4a7c15);

	random ^= random >> 29;
	plan.threads = ONE_OF(unsigned int, &random, 1, 1, 2, 2, 3, 4, 4, 8, 16, 33, 64);
	plan.steps = steps / plan.threads;
	plan.turns_per_cycle = ONE_OF(unsigned int, &random, 0, 0, 20, 100);
	plan.turns_per_fork = ONE_OF(unsigned int, &random, 0, 60, 400);
	plan.chain_length = ONE_OF(unsigned int, &random, 3, 50, 1000, 6000);
	plan.is_unprivileged = !strcmp(plan.barrier, "uffd") && !random_below(&random, 3);
	draw_options(&plan, &random);
	if (strstr(plan.options, "moving=0"))
		plan.collector = "sticky";
	draw_faults(&plan, &random);
	append(&plan, ",concurrent-young=%s",
	       ONE_OF(const char *, &random, "always", "always", "always", "auto", "auto",
		      "never"));
	draw_holders(&plan, &random);
	if (!strcmp(plan.collector, "sticky"))
		plan.edens_per_unmarked = ONE_OF(unsigned int, &random, 0, 0, 2, 2, 5);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	/* They must be told of each switch. */
	plan.fibers = 0;
#endif
#ifdef __SANITIZE_ADDRESS__
	/* A child inherits ASan's locks, and the red zones on the stacks of the lost threads. */
	plan.turns_per_fork = 0;
#endif
	if (is_solo) {
		plan.is_solo = true;
		plan.threads = 1;
		plan.idle_threads = 0;
		plan.steps = steps;
		plan.turns_per_fork = 0;
		append(&plan, ",finalizer-thread=0");
	}
	return plan;
}
