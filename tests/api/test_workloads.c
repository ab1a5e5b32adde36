// SPDX-License-Identifier: MIT
/* The small cases of the benchmarks give their checksums: on kmod in a guest, else on `auto`. */
#include "support/command.h"

#include <stdlib.h>
#include <string.h>

static void run_case(const char *variant, const char *settings, const char *row)
{
	char heap[16], checksum[32], program[128], expected[64];

	assert_int_equal(sscanf(row, "%*s %*s %15s %31s %127[^\n]", heap, checksum, program), 3);

	const char *text = command_output(
		0,
		"PAGEGC_OPTIONS=heap-min=%sm,heap-max=%sm,log=stderr,%s '" BUILD_DIR "'/bench/%s%s",
		heap, heap, settings, variant, program);

	snprintf(expected, sizeof(expected), "checksum=%s ", checksum);
	assert_holds(text, expected);
	assert_holds(text, "Pause Young");
}

static void run_small_cases(const char *variant, const char *barrier, const char *collector)
{
	FILE *cases = fopen(BUILD_DIR "/bench/cases", "r");
	char row[256], settings[256];
	int count = 0;

	assert_non_null(cases);
	snprintf(settings, sizeof(settings), "barrier=%s,%s", barrier, collector);
	while (fgets(row, sizeof(row), cases))
		if (!strncmp(row, "small-", strlen("small-"))) {
			run_case(variant, settings, row);
			count++;
		}
	fclose(cases);
	assert_int_equal(count, 6);
}

static void plain_stores_on_each_collector(void **state)
{
	(void)state;
	for (const char *const *collector = each_collector; *collector; collector++)
		/* Emulation is slow, and z has suites of its own. */
		if (!in_guest() || strcmp(*collector, RESTLESS_Z) != 0)
			run_small_cases("", in_guest() ? "kmod" : "auto", *collector);
}

static void narrow_references(void **state)
{
	(void)state;
	run_small_cases("narrow/", in_guest() ? "kmod" : "auto", "collector=sticky");
	if (!in_guest())
		run_small_cases("narrow/", "auto", "collector=g1");
}

static void software_cards(void **state)
{
	(void)state;
	skip_in_guest();
	run_small_cases("cards/", "software", "collector=sticky");
	run_small_cases("cards/", "software", "collector=g1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_stores_on_each_collector),
		cmocka_unit_test(narrow_references),
		cmocka_unit_test(software_cards),
	};

	return run_suite(tests);
}
