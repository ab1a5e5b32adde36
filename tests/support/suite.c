// SPDX-License-Identifier: MIT
#include "support/suite.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *each_collector[] = { RESTLESS_STICKY,
				 OVERLAPPING_STICKY,
				 "collector=serial",
				 "collector=parallel,workers=3",
				 "collector=cms,workers=2,marking-trigger=1",
				 "collector=g1,workers=3,concurrent-workers=2,marking-trigger=1",
				 RESTLESS_Z,
				 NULL };

static const char *picked_collector;
static const struct CMUnitTest *running;
static bool has_matched, has_run, has_left_out;

uint64_t suite_setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : otherwise;
}

static bool names_picked_collector(const char *options)
{
	const char *name = "sticky";

	/* The last setting counts. */
	for (const char *at = options; (at = strstr(at, "collector="));)
		name = at += strlen("collector=");
	return strcspn(name, ",") == strlen(picked_collector) &&
	       !strncasecmp(name, picked_collector, strlen(picked_collector));
}

bool suite_wants(const char *options)
{
	bool is_wanted = !picked_collector || !options || names_picked_collector(options);

	*(is_wanted ? &has_run : &has_left_out) = true;
	return is_wanted;
}

static bool pick_collector(const char *name)
{
	size_t count = 0;

	picked_collector = name;
	for (const char **options = each_collector; *options; options++)
		if (names_picked_collector(*options))
			each_collector[count++] = *options;
	each_collector[count] = NULL;
	return count;
}

static void run_case(void **state)
{
	has_run = has_left_out = false;
	running->test_func(state);
	if (has_left_out && !has_run) {
		print_message("this does not run on %s\n", picked_collector);
		skip();
	}
}

/* At the end, since a suite may have several lists of cases. */
static void require_a_match(void)
{
	if (has_matched)
		return;
	fprintf(stderr, "No case has a name like \"%s\"\n", getenv("SUITE_CASES"));
	_Exit(2);
}

int run_cases(const struct CMUnitTest *cases, size_t count)
{
	const char *collector = getenv("SUITE_COLLECTOR"), *pattern = getenv("SUITE_CASES");
	int failed = 0;

	if (!collector && !pattern)
		return _cmocka_run_group_tests("tests", cases, count, NULL, NULL);
	if (collector && !pick_collector(collector))
		return fprintf(stderr, "There is no collector named \"%s\"\n", collector), 2;
	if (pattern)
		atexit(require_a_match);
	for (running = cases; running < cases + count; running++) {
		struct CMUnitTest one = *running;

		if (pattern && fnmatch(pattern, one.name, 0))
			continue;
		has_matched = true;
		one.test_func = run_case;
		failed += _cmocka_run_group_tests(one.name, &one, 1, NULL, NULL);
	}
	return failed;
}
