/* SPDX-License-Identifier: MIT */
/*
 * Runs a function one instruction at a time, and after each scans it as a pause would. An object
 * that a rule leaves unpinned even once is lost to that rule, so a later access to it is a miss.
 */
#pragma once
#include "hidden/loop.h"

#include "os/context.h"
#include "roots/roots.h"

enum rule {
	RULE_PLAIN, /* words that point into an object */
	RULE_REGISTER_PAIRS, /* and pairs of the interrupted registers */
	RULE_WIDE_ONLY, /* the default as it is without narrow references; tried only with them */
	RULE_DEFAULT,
	RULES,
};

struct tally {
	size_t runs, steps;
	size_t missed_runs[RULES];
	size_t refusals; /* steps at which nothing could have moved */
	bool has_narrow_code;
};

enum { STEPPER_ARGUMENTS = 5 };

/* Starts the heap too. With PAGEGC_OPTIONS=narrow=1 the process is narrow. */
void stepper_init(void);
/* Inaccessible memory for objects, which narrow references reach if the process has them. */
struct range stepper_map_arena(size_t size);

typedef void step_visitor(const struct context *context);

/* Calls `function` on a stack of its own, and `visit` in a signal handler at each instruction. */
uintptr_t stepper_call(void *function, const uintptr_t arguments[STEPPER_ARGUMENTS],
		       step_visitor *visit);
/* For such a visitor. `others` end with an empty range. Returns whether objects may move. */
bool stepper_scan(enum rule rule, const struct context *context, const struct range *others,
		  struct root_visitor *visitor);

/* Makes an object, this far into a page. It is watched from the first step that points to it. */
void *stepper_object(int number, size_t page_offset, size_t size);

/* Returns whether the default rule missed nothing. A result that points to an object is a use. */
bool stepper_run(void *function, const uintptr_t arguments[STEPPER_ARGUMENTS], struct tally *tally);

/* Ends the process unless the lesser rules have missed something. */
void tally_require_misses(const struct tally *tally);
/* Prints a row of the table of results. */
void tally_print(const char *subject, const struct tally *tally);
