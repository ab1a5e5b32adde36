// SPDX-License-Identifier: MIT
/* step_loops LIBRARY...: steps through every loop of each library. */
#include <pagegc.h>

#include "base/base.h"
#include "hidden/stepper.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static struct loop *loops;

void loop_register(struct loop *loop)
{
	loop->next = loops;
	loops = loop;
}

static bool run(const struct loop *loop, long n, long k, struct tally *tally)
{
	uintptr_t arguments[STEPPER_ARGUMENTS] = { [LOOP_ARGUMENTS] = n, k };

	for (int i = 0; i < LOOP_OBJECTS; i++) {
		size_t size = n * (loop->element_sizes[i] ?: sizeof(long));
		void *object = memset(stepper_object(i, 16, size), 1, size);

		if (i < LOOP_ARGUMENTS)
			arguments[i] = loop->is_narrow ? object_bits(i) : (uintptr_t)object;
	}
	if (loop->is_narrow) {
		/* The other halves are any numbers. */
		arguments[0] |= UINT64_C(0x6f2d3b17) << 32;
		arguments[1] = arguments[1] << 32 | 0xe91c5a43;
	}
	/* The slow path of allocation blocks signals, so it cannot be stepped. */
	while (pgc_thread_buffer.end < pgc_thread_buffer.top + 4 * KIB)
		ASSERT(pgc_new_bytes(64));
	return stepper_run(loop->function, arguments, tally);
}

/* Vector code takes a few steps for a length that gets past its unrolled body. */
static bool run_lengths(const struct loop *loop, struct tally *tally)
{
	const size_t steps_before = tally->steps;

	return run(loop, 11, 100003, tally) &&
	       (tally->steps - steps_before > 300 || run(loop, 71, 1009, tally));
}

int main(int count, char **libraries)
{
	struct tally all = { 0 };
	bool passed = true;

	stepper_init();
	for (int i = 1; i < count; i++) {
		struct tally tally = { 0 };

		loops = NULL;
		if (!dlopen(libraries[i], RTLD_NOW))
			fatal("%s", dlerror());
		for (const struct loop *loop = loops; loop; loop = loop->next)
			if (!run_lengths(loop, &tally)) {
				fprintf(stderr, "MISSED in %s, at %p, of %s\n", loop->name,
					loop->function, libraries[i]);
				passed = false;
			}
		tally_print(basename(libraries[i]), &tally);
		/* Declining is safe, but a rule that often did so would pass for nothing. */
		passed &= tally.steps && tally.refusals <= tally.steps / 10000;
		for (enum rule rule = 0; rule < RULES; rule++)
			all.missed_runs[rule] += tally.missed_runs[rule];
		all.has_narrow_code |= loops && loops->is_narrow;
	}
	tally_require_misses(&all);
	return !passed;
}
