// SPDX-License-Identifier: MIT
#include "support/lifetimes.h"

#include <stdio.h>
#include <string.h>

/* Eden must hold all that a case makes, or a young collection could not find it dead. */
#define CHECKED "verify=1,stress=1000000000,young-size=4m"

static enum way { BY_YOUNG, BY_FULL, BY_CYCLE } way;

bool collects_young_only(void)
{
	return way == BY_YOUNG;
}

void age_objects(void)
{
	scrub_stack();
	if (way != BY_YOUNG)
		pgc_collect();
}

void collect_dropped(void)
{
	scrub_stack();
	if (way != BY_YOUNG)
		(way == BY_FULL ? pgc_collect : pgc_collect_concurrently)();
	for (int i = way == BY_CYCLE ? 3 : 1; i; i--)
		pgc_collect_young();
	for (int i = 0; i < 100; i++)
		memset(pgc_new_bytes(500), 0xdd, 500);
}

void run_lifetime_case(void **state)
{
	const struct lifetime_case *test = *state;
	char options[512];

	for (const char *const *collector = each_collector; *collector; collector++) {
		bool has_cycles = strstr(*collector, "marking-trigger");
		enum way last = has_cycles ? BY_CYCLE : BY_FULL;

		if (in_guest() && !strstr(*collector, guest_collector()) &&
		    !strstr(*collector, "sticky"))
			continue;
		/* Stress poisons what is freed, and at this interval collects nothing. */
		snprintf(
			options, sizeof(options),
			"%s,heap-max=16m,region-size=64k,finalizer-thread=0,marking-trigger=100,%s,%s",
			*collector, test->once ? "" : CHECKED, test->options);
		for (way = test->once || in_guest() ? last : BY_YOUNG; way <= last; way++)
			expect_success(options, test->body);
	}
}
