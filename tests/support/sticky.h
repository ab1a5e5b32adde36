/* SPDX-License-Identifier: MIT */
/* What the suites of collector=sticky share. */
#pragma once
#include "support/chain.h"
#include "support/population.h"

#include "heap/cell_table.h"

#include <stdio.h>

/* Stale words on the stack keep so many objects at most. */
enum { STALE_WORDS = 40 };

/* Stress poisons what is freed, and at this interval collects nothing. */
#define POISONED "verify=1,stress=1000000000"

struct sticky_case {
	void (*body)(void);
	const char *options;
	bool is_heavy; /* guests skip it */
};

static inline void run_sticky_case(void **state)
{
	const struct sticky_case *test = *state;
	char options[256];

	if (test->is_heavy)
		skip_in_guest();
	snprintf(options, sizeof(options), "collector=sticky,heap-max=256m,%s", test->options);
	expect_success(options, test->body);
}

#define STICKY_TEST(body, ...)                                            \
	{                                                                 \
#body, run_sticky_case, NULL, NULL, &(struct sticky_case) \
		{                                                         \
			body, .options = __VA_ARGS__                      \
		}                                                         \
	}

/* A guest has the time for the default collector alone. */
static inline void run_case_on_each(void **state)
{
	const struct sticky_case *test = *state;

	if (test->is_heavy)
		skip_in_guest();
	(in_guest() ? expect_success : expect_success_on_each_collector)(test->options, test->body);
}

#define ON_EACH_COLLECTOR(body, ...)                                                        \
	{                                                                                   \
#body " " #__VA_ARGS__, run_case_on_each, NULL, NULL, &(struct sticky_case) \
		{                                                                           \
			body, .options = __VA_ARGS__                                        \
		}                                                                           \
	}

/* Runs a step that handles pointers in a frame of its own, and overwrites that. */
static inline void run_apart(void (*step)(void))
{
	void (*volatile call)(void) = step;

	call();
	scrub_stack();
}

static inline size_t cell_size_of(const void *object)
{
	return range_size(cell_around((uintptr_t)object));
}

/* Of objects at disguised addresses, after a collection and before the next allocation. */
static inline size_t count_allocated(const uintptr_t *disguised, size_t count)
{
	size_t allocated = 0;

	for (size_t i = 0; i < count; i++)
		allocated += cell_bit(cells.used, disguise(disguised[i]));
	return allocated;
}

static inline bool has_own_bin(const pgc_type *type)
{
	return ((const struct pgc_type_head *)type)->cursor;
}

/* Allocates garbage of the type until it has its own bin; or returns false. */
static inline bool make_busy(const pgc_type *type)
{
	for (size_t i = 0; i < 4096 && !has_own_bin(type); i++)
		CHECK(pgc_new(type));
	return has_own_bin(type);
}
