// SPDX-License-Identifier: MIT
#include "trace/binding.h"
#include "roots/ranges.h"

static bool always(bool is_asked_for)
{
	(void)is_asked_for;
	return true;
}

static bool never(void)
{
	return false;
}

static void ignore(void)
{
}

static void prepare_roots(void)
{
	roots_scan_static(&(struct root_visitor){ .visit = NULL });
	root_ranges_prepare();
}

static bool scan_roots(struct root_visitor *visitor, bool only_young)
{
	(void)only_young;
	return roots_scan(visitor);
}

static const struct binding native = { .allows_collection = always,
				       .wants_young = never,
				       .wants_marking = never,
				       .awaits_finalizers = never,
				       .before_pause = prepare_roots,
				       .has_stopped = ignore,
				       .has_swept = ignore,
				       .after_pause = ignore,
				       .scan_roots = scan_roots };

const struct binding *binding = &native;
