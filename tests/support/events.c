// SPDX-License-Identifier: MIT
#include "support/events.h"

#include <pagegc.h>

#include "base/options.h"

const struct heap_usage usage_before = {
	205 * MIB,
	256 * MIB,
	5,
	{ { "Eden", SPACE_EDEN, 80 * MIB, 80 * MIB },
	  { "S0", SPACE_SURVIVOR_0, 5 * MIB, 10 * MIB },
	  { "S1", SPACE_SURVIVOR_1, 0, 10 * MIB },
	  { "Old", SPACE_OLD, 120 * MIB, 156 * MIB },
	  { "Metaspace", SPACE_META, 16 * KIB, 64 * KIB } },
};

const struct heap_usage usage_after = {
	136 * MIB,
	256 * MIB,
	5,
	{ { "Eden", SPACE_EDEN, 0, 80 * MIB },
	  { "S0", SPACE_SURVIVOR_0, 0, 10 * MIB },
	  { "S1", SPACE_SURVIVOR_1, 6 * MIB, 10 * MIB },
	  { "Old", SPACE_OLD, 130 * MIB, 156 * MIB },
	  { "Metaspace", SPACE_META, 16 * KIB, 64 * KIB } },
};

int try_events(const char *settings)
{
	static const struct heap_description description = { "parallel", "uffd",	  16 * MIB,
							     GIB,	 2 * MIB,	  4,
							     "Parallel", DIALECT_OF_TITLE };

	options_reset(&options);
	if (options_parse(&options, settings) != 0 || event_init() != 0)
		return -1;
	event_heap_ready(&description, &usage_before);
	return 0;
}

void start_events(const char *settings)
{
	CHECK(try_events(settings) == 0);
}

void report_pause(enum pause_kind kind, const char *name, const char *cause)
{
	event_pause_begin(kind, name, cause);
	event_world_stopped(0, &usage_before);
	event_resuming(&usage_after);
	event_pause_end();
}

void report_young_pause(void)
{
	report_pause(PAUSE_YOUNG, "Pause Young", "Allocation Failure");
}

uint64_t dropped_lines(void)
{
	struct pgc_stats stats;

	CHECK(pgc_get_stats(&stats) == 0);
	return stats.log_lines_dropped;
}
