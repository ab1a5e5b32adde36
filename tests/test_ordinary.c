// SPDX-License-Identifier: MIT
/* Compilers and libraries keep copies of pointers where no root is. The default must bear that. */
#include "support/command.h"

static void run_program(void **name)
{
	skip_in_guest();
	assert_holds(command_output(0, "env -u PAGEGC_OPTIONS %s/tests/ordinary/%s", BUILD_DIR,
				    (const char *)*name),
		     "0 wrong");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		{ "a_local_struct_under_clang", run_program, .initial_state = "struct_pair" },
		{ "a_local_struct_under_gcc", run_program, .initial_state = "struct_mixed" },
		{ "qsort_of_a_heap_array", run_program, .initial_state = "qsort_heap" },
		{ "a_thrown_pointer", run_program, .initial_state = "throw_pointer" },
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
