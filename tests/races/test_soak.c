// SPDX-License-Identifier: MIT
/* A short soak with a fixed seed. Its cases end by their steps, however busy the machine is. */
#include "support/command.h"

#include <string.h>

#define SOAK BUILD_DIR "/tests/soak/soak --time 1h --case-ms 200000 --hang 100 "

/*
 * What a short soak comes across depends on the schedule too, so it goes on with the next seeds
 * until each of these has been counted. Every run must pass.
 */
static void soak_until_some(const char *arguments, int seed, int seed_step, const char **wanted)
{
	for (int run = 0; *wanted; run++, seed += seed_step) {
		char command[256];
		size_t left = 0;

		snprintf(command, sizeof(command), "--seed %d %s", seed, arguments);

		const char *summary = command_output(0, SOAK "%s", command);

		for (const char **what = wanted; *what; what++) {
			const char *place = strstr(summary, *what);

			if (!place || !strncmp(place - 3, " 0 ", 3))
				wanted[left++] = *what;
		}
		wanted[left] = NULL;
		if (left && run == 9)
			fail_msg("no %s in ten runs like:\n%s", *wanted, summary);
	}
}

static void every_pair_on_the_host(void **state)
{
	(void)state;
	skip_in_guest();
	soak_until_some("--cases 40 --steps 3000", 1, 40,
			(const char *[]){
				"injected failures of mmap", "injected failures of madvise",
				"injected failures of ioctl", "injected failures of malloc",
				"injected failures of thread creation", "forked children", NULL });
}

/* This seed draws a z that moves every old object, in one cycle after the other. */
static void z_relocates_beside_the_program(void **state)
{
	(void)state;
	skip_in_guest();
	soak_until_some("--cases 1 --steps 40000", 22272, 0,
			(const char *[]){ "bytes that z relocated beside the program", NULL });
}

/* This one draws sticky with verify=1 and audit=1, and young collections beside cycles. */
static void sticky_promotes_edens_unmarked(void **state)
{
	(void)state;
	skip_in_guest();
	soak_until_some("--cases 1 --steps 40000", 491, 0,
			(const char *[]){ "edens that sticky promoted unmarked", NULL });
}

static void the_module_in_a_guest(void **state)
{
	(void)state;
	need_guest("needs the module");
	assert_holds(command_output(0, SOAK "--seed 1 --cases 2 --steps 3000 --only barrier=kmod"),
		     "2 cases in");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_pair_on_the_host),
		cmocka_unit_test(z_relocates_beside_the_program),
		cmocka_unit_test(sticky_promotes_edens_unmarked),
		cmocka_unit_test(the_module_in_a_guest),
	};

	return run_suite(tests);
}
