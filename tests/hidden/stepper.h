/* SPDX-License-Identifier: MIT */
/*
 * Runs a function one instruction at a time, and after each scans it as a pause would. An object
 * that a rule leaves unpinned even once is lost to that rule, so a later access to it is a miss.
 */
#pragma once
#include "hidden/loop.h"

#include <stdbool.h>

enum rule {
	RULE_PLAIN, /* words that point into an object */
	RULE_REGISTER_PAIRS, /* and pairs of the interrupted registers */
	RULE_DEFAULT,
	RULES,
};

struct tally {
	size_t runs, steps;
	size_t missed_runs[RULES];
	size_t refusals; /* steps at which nothing could have moved */
};

enum { STEPPER_ARGUMENTS = 5 };

void stepper_init(void);

/* Makes an object, this far into a page. It is watched from the first step that points to it. */
void *stepper_object(int number, size_t page_offset, size_t size);

/* Returns whether the default rule missed nothing. A result that points to an object is a use. */
bool stepper_run(void *function, const uintptr_t arguments[STEPPER_ARGUMENTS], struct tally *tally);

/* Prints a row of the table of results. */
void tally_print(const char *subject, const struct tally *tally);
