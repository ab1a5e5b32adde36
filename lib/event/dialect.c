// SPDX-License-Identifier: MIT
#include "event/dialect.h"

#include "base/options.h"

#include <string.h>

static const struct {
	const char *own, *hotspots;
} names[] = {
	{ "Pause Mark Start", "Pause Initial Mark (Mark Start)" },
	{ "Pause Mark End", "Pause Remark" },
	{ "Pause Select Relocation Set", "Pause Cleanup" },
	{ "Pause Relocate Start", "Pause Mixed (Relocate Start)" },
	{ "Pause Remark Young", "Pause Young (Remark)" },
	{ "Pause Snapshot", "Pause Young (Snapshot)" },
	{ "Pause Inspection", "Pause Full (Inspection)" },
	{ "Major Collection", "Concurrent Cycle" },
	{ "Concurrent Mark Cycle", "Concurrent Cycle" },
	{ "pgc_collect()", "System.gc()" },
	{ "pgc_collect_young()", "System.gc()" },
	{ "pgc_collect_concurrently()", "System.gc()" },
	{ "GC_gcollect()", "System.gc()" },
};

const char *dialect_name(const char *name)
{
	if (name && !strcmp(options.log_names, "hotspot"))
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			if (!strcmp(name, names[i].own))
				return names[i].hotspots;
	return name;
}

/* To them, one with words in parentheses is a collection of its own. */
bool dialect_allows_in_cycle(const char *name)
{
	return !strchr(name, '(');
}
