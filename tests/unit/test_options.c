// SPDX-License-Identifier: MIT
/* The syntax of options, their errors, and how pgc_init takes them. */
#include "base/options.h"
#include "support/population.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct options parsed(const char *text)
{
	struct options result;

	options_reset(&result);
	if (options_parse(&result, text) != 0)
		fail_msg("\"%s\" was refused: %s", text, pgc_error());
	return result;
}

static void expect_refusal(const char *text, const char *phrase)
{
	struct options result;

	options_reset(&result);
	errno = 0;
	if (options_parse(&result, text) != -1 || errno != EINVAL || !strstr(pgc_error(), phrase))
		fail_msg("\"%s\" was not refused with \"%s\": %s", text, phrase, pgc_error());
}

static void nothing_means_the_defaults(void **state)
{
	static const char *const empty[] = { "", " ", ",", " , ,\t\n" };
	struct options defaults = parsed(NULL);

	(void)state;
	assert_string_equal(defaults.collector, "sticky");
	assert_string_equal(defaults.barrier, "auto");
	assert_true(defaults.moving && !defaults.verify && !defaults.stress && !*defaults.log);
	for (size_t i = 0; i < ARRAY_SIZE(empty); i++) {
		struct options same = parsed(empty[i]);

		assert_memory_equal(&same, &defaults, sizeof(same));
	}
}

static void case_and_spaces_do_not_matter(void **state)
{
	struct options loose = parsed(" Collector = SERIAL ,\tHEAP_MAX= 64 M ,,barrier=Kmod-WP,\n");
	struct options strict = parsed("collector=serial,heap-max=64m,barrier=kmod-wp");

	(void)state;
	assert_memory_equal(&loose, &strict, sizeof(loose));
	assert_string_equal(loose.collector, "serial");
}

static void a_path_stays_as_written(void **state)
{
	(void)state;
	assert_string_equal(parsed("LOG = /Some dir/a_b=%p.LOG ").log, "/Some dir/a_b=%p.LOG");
}

static void the_last_value_counts(void **state)
{
	struct options result = parsed("barrier=softdirty,workers=2,barrier=none,workers=7");

	(void)state;
	assert_string_equal(result.barrier, "none");
	assert_int_equal(result.workers, 7);
}

static void sizes_take_units(void **state)
{
	static const struct {
		const char *text;
		size_t bytes;
	} sizes[] = {
		{ "1048576", MIB },   { "1048576b", MIB },    { "2048k", 2 * MIB },
		{ "3m", 3 * MIB },    { "2048K", 2 * MIB },   { "3M", 3 * MIB },
		{ "5g", 5 * GIB },    { "5G", 5 * GIB },      { "4t", 4 * TIB },
		{ "16T", 16 * TIB },  { "2gb", 2 * GIB },     { "64 MiB", 64 * MIB },
		{ "010m", 10 * MIB }, { "1.5g", 1536 * MIB }, { ".25t", 256 * GIB },
	};
	char text[64];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		snprintf(text, sizeof(text), "heap-max=%s", sizes[i].text);
		assert_int_equal(parsed(text).heap_max, sizes[i].bytes);
	}
}

static void flags_take_words(void **state)
{
	(void)state;
	assert_true(parsed("verify=1").verify && parsed("verify=ON").verify);
	assert_true(parsed("verify=yes").verify && parsed("verify=True").verify);
	assert_false(parsed("moving=0").moving || parsed("moving=off").moving);
	assert_false(parsed("moving=No").moving || parsed("moving=false").moving);
}

static void a_bad_size_is_refused(void **state)
{
	/* The long ones would wrap round to a size that is allowed. */
	static const char *const sizes[] = {
		"",    "m",    ".g",   "-1g",	    "1x",    "1gg",
		"1gi", "1 2m", "1e9",  "1.2.3g",    "0",     "512",
		"17t", "1p",   "0x1g", "16777217t", "1023k", "18446744073710600192"
	};
	char text[64];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		snprintf(text, sizeof(text), "heap-max=%s", sizes[i]);
		expect_refusal(text, "option heap-max takes a size from 1m to 16t");
	}
}

static void an_error_says_what_the_key_takes(void **state)
{
	(void)state;
	expect_refusal("collector=ser", "option collector takes one of sticky, serial, parallel");
	expect_refusal("relocation=never",
		       "option relocation takes one of auto, concurrent, pauses");
	expect_refusal("relocation-limit=101",
		       "option relocation-limit takes a number from 0 to 100");
	expect_refusal("collector=serials", "not \"serials\"");
	expect_refusal("moving=2", "option moving takes 0 or 1");
	expect_refusal("verify", "option verify takes 0 or 1");
	expect_refusal("workers=0", "option workers takes a number from 1 to");
	expect_refusal("workers=1k", "option workers takes");
	expect_refusal("workers=1.0", "option workers takes");
	expect_refusal("tenuring-threshold=16", "takes a number from 0 to 15, not \"16\"");
	expect_refusal("region-size=96k", "option region-size takes a power of two");
	expect_refusal("log=", "option log takes");
	expect_refusal("moving=1,heapmax=1g", "unknown option \"heapmax\"");
	expect_refusal("heap=1g", "unknown option \"heap\"");
	expect_refusal("=1", "unknown option \"\"");
	expect_refusal("%s%n=1", "unknown option \"%s%n\"");
}

static void long_text_is_refused_whole(void **state)
{
	char text[2 * PATH_MAX] = "log=";

	(void)state;
	memset(text + 4, 'x', sizeof(text) - 5);
	expect_refusal(text, "option log takes");
	expect_refusal(text + 4, "\"pagegc options\" lists them");
}

static void check_init_fails(const char *text, int error, const char *phrase)
{
	struct pgc_stats stats;

	errno = 0;
	CHECK(pgc_init(text) == -1 && errno == error && strstr(pgc_error(), phrase));
	CHECK(pgc_get_stats(&stats) == -1 && !pgc_new_bytes(8));
}

static void check_heap_works(void)
{
	struct item *list = new_list(1000);

	make_garbage(MIB);
	collect_young();
	collect_all();
	check_list(list, 1000);
}

static void override(void)
{
	setenv("PAGEGC_OPTIONS", "heap-max=lots", 1);
	check_init_fails(NULL, EINVAL, "PAGEGC_OPTIONS: option heap-max takes");
	setenv("PAGEGC_OPTIONS", "heap-max=48m,barrier=none", 1);
	check_init_fails("heap-max=lots", EINVAL, "option heap-max takes");
	CHECK(pgc_init("collector=serial,heap-max=32m,barrier=mprotect") == 0);
	CHECK_EQUAL(heap_stats().heap_max, 48 * MIB);
	CHECK(!strcmp(heap_stats().barrier, "none") && !strcmp(heap_stats().collector, "serial"));
}

static void the_environment_overrides_key_by_key(void **state)
{
	(void)state;
	expect_success(NULL, override);
}

static void check_sticky_runs(void)
{
	CHECK(!strcmp(heap_stats().collector, "sticky") && !objects_may_move());
	check_heap_works();
}

static void sticky_runs_unless_a_collector_may_move(void **state)
{
	(void)state;
	expect_success("", check_sticky_runs);
	expect_success("collector=z,moving=0", check_sticky_runs);
}

static const char *retried; /* the options of the try that succeeds */

/* Each failure comes from a later step of pgc_init than the one before. */
static void fail_and_retry(void)
{
	check_init_fails("moving=0,heap-max=20m,nonsense=1", EINVAL, "nonsense");
	check_init_fails("heap-min=64m,heap-max=32m", EINVAL, "heap-min");
	check_init_fails("young-size=32m,heap-max=32m", EINVAL, "young-size");
	check_init_fails("region-size=4m,heap-max=32m", EINVAL, "region-size");
	check_init_fails("log=/nonexistent/gc.log", ENOENT, "/nonexistent/gc.log");
	check_init_fails("heap-max=1t,stop-signal=9", EINVAL, "stop-signal");

	size_t reserved = process_bytes("VmSize");

	for (int i = 0; i < 3; i++) {
		CHECK(pgc_init("heap-max=1t,barrier=software") == -1);
		CHECK(strstr(pgc_error(), "PGC_SOFTWARE_CARDS"));
		check_init_fails("heap-max=1t,log=stderr,stop-signal=9", EINVAL, "stop-signal");
		check_init_fails("collector=g1,heap-max=1t,stop-signal=9", EINVAL, "stop-signal");
	}
	CHECK_AT_MOST(process_bytes("VmSize"), reserved + 256 * MIB);
	CHECK(pgc_init(retried) == 0 && objects_may_move() == !!strstr(retried, "g1"));
	CHECK_EQUAL(heap_stats().heap_max, 32 * MIB);
	check_heap_works();
}

static void a_failed_init_leaves_nothing_behind(void **state)
{
	static const char *const tries[] = { "heap-max=32m", "collector=g1,heap-max=32m" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
		retried = tries[i];

		struct outcome outcome = run_child(NULL, fail_and_retry);

		if (outcome.status || strstr(outcome.output, "Pause"))
			fail_msg("status %#x: %s", outcome.status, outcome.output);
	}
}

static void init_again(void)
{
	CHECK(pgc_init("heap-max=64m,moving=0") == -1 && errno == EALREADY);
	CHECK(heap_stats().heap_max == 32 * MIB && objects_may_move());
	check_heap_works();
}

static void a_second_init_changes_nothing(void **state)
{
	(void)state;
	expect_success("collector=g1,heap-max=32m", init_again);
}

static void the_ends_of_each_range_work(void **state)
{
	static const char *const settings[] = {
		"heap-max=1m",
		"heap-max=1.1m,young-size=1m",
		"heap-min=16t",
		"heap-max=16t,region-size=64k",
		"heap-max=256m,region-size=16m,young-size=256k,large-object=16m",
		"young-ratio=100,survivor-ratio=100,tenuring-threshold=0,large-object=1k",
		"young-ratio=1,survivor-ratio=1",
	};

	(void)state;
	skip_in_guest();
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		expect_success_on_each_collector(settings[i], check_heap_works);
	expect_success("collector=parallel,workers=256,heap-max=2m", check_heap_works);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_means_the_defaults),
		cmocka_unit_test(case_and_spaces_do_not_matter),
		cmocka_unit_test(a_path_stays_as_written),
		cmocka_unit_test(the_last_value_counts),
		cmocka_unit_test(sizes_take_units),
		cmocka_unit_test(flags_take_words),
		cmocka_unit_test(a_bad_size_is_refused),
		cmocka_unit_test(an_error_says_what_the_key_takes),
		cmocka_unit_test(long_text_is_refused_whole),
		cmocka_unit_test(the_environment_overrides_key_by_key),
		cmocka_unit_test(sticky_runs_unless_a_collector_may_move),
		cmocka_unit_test(a_failed_init_leaves_nothing_behind),
		cmocka_unit_test(a_second_init_changes_nothing),
		cmocka_unit_test(the_ends_of_each_range_work),
	};

	return run_suite(tests);
}
