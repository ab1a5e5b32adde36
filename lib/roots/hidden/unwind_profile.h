/* SPDX-License-Identifier: MIT */
/* Where a function keeps its values, and with which constants it combines them. */
#pragma once
#include "roots/hidden/unwind_table.h"

enum { PROFILE_NUMBERS = 127, PROFILE_SPANS = 32, PROFILE_STEPS = 16 };

struct numbers {
	uint32_t count;
	int32_t at[PROFILE_NUMBERS];
};

/* The offsets from low to high, both included. */
struct span {
	int32_t low, high;
};

/* Ascending and disjoint. The last place is needed only while one is added. */
struct spans {
	uint32_t count;
	struct span at[PROFILE_SPANS + 1];
};

struct profile {
	bool knows_slots; /* or else any word of the frame may be one */
	bool lacks_vector_slots; /* there were too many */
	bool is_partial; /* the function has code that was not seen */
	bool returns; /* it has an instruction for that */
	bool lacks_scales; /* there were too many */
	bool has_odd_offsets; /* no multiple of 4, so its copies may cut a narrow reference */
	struct span near; /* the small constants that it may add to an address */
	int32_t stride; /* its largest step, of those up to a page */
	uint32_t argument_bytes; /* how far above the caller's sp its slots reach */
	struct numbers scales; /* what it multiplies a word by, to add it to another */
	/* What it adds to a word in place; none unless it also subtracts one word from another. */
	size_t shared_step_count;
	int16_t shared_steps[PROFILE_STEPS];
	struct numbers slots, half_slots, vector_slots; /* offsets from the caller's sp */
	struct spans far; /* the other constants */
	struct spans far_indexed; /* those of them that it adds to a base and an index */
};

/* Constants up to this size are near. It is the reach of glibc's unrolled vector loops. */
enum { PROFILE_NEAR = 256 };

void profile_function(const struct unwind_function *function, struct profile *profile);
