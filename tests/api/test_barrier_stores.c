// SPDX-License-Identifier: MIT
/* Programs built as a user would build them: PGC_STORE in each variant, and the example. */
#include "support/command.h"

#define STORES BUILD_DIR "/tests/barrier/stores-"

static void marks_cards_in_each_variant(void **state)
{
	(void)state;
	expect_output(STORES "cards", "cards of 512, concurrent");
	expect_output(STORES "c++", "cards of 512, concurrent");
	expect_output(STORES "4096-O0", "cards of 4096, concurrent");
	expect_output(STORES "conditional-64", "cards of 64, in pauses");
}

static void refuses_a_program_built_without_the_define(void **state)
{
	(void)state;
	expect_output(STORES "plain", "built without -DPGC_SOFTWARE_CARDS");
	expect_output(STORES "c++-plain", "built without -DPGC_SOFTWARE_CARDS");
}

static void works_in_little_address_space(void **state)
{
	(void)state;
	expect_output("ulimit -v 100000 && " STORES "cards", "cards of 512");
}

static void the_example_keeps_its_snapshot(void **state)
{
	(void)state;
	expect_output(BUILD_DIR "/examples/snapshot", "Round 5: 200 updates");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(marks_cards_in_each_variant),
		cmocka_unit_test(refuses_a_program_built_without_the_define),
		cmocka_unit_test(works_in_little_address_space),
		cmocka_unit_test(the_example_keeps_its_snapshot),
	};

	return run_suite(tests);
}
