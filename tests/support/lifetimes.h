/* SPDX-License-Identifier: MIT */
/* Runs a case about lifetimes on each collector, once for each way in which objects die. */
#pragma once
#include "support/child.h"

#include <pagegc/references.h>
#include <pagegc/runtime.h>

/* Stale words on the stack keep a few objects, so cases use many and allow for these. */
enum { MANY = 800, STALE = 150 };

#define HIDDEN __attribute__((noinline))

/* Before objects are dropped: leaves them young, or makes them old. */
void age_objects(void);
/* A young collection, a full one, or a cycle and its mixed collections; then fresh garbage. */
void collect_dropped(void);
bool collects_young_only(void);

/* The case may begin with its own options, as in LIFETIME_TEST(body, "heap-max=4m"). */
struct lifetime_case {
	void (*body)(void);
	const char *options;
	bool once; /* it collects in a way of its own */
};

void run_lifetime_case(void **state);

#define LIFETIME_TEST(body, ...)                                              \
	{                                                                     \
#body, run_lifetime_case, NULL, NULL, &(struct lifetime_case) \
		{                                                             \
			body, __VA_ARGS__                                     \
		}                                                             \
	}
