/* SPDX-License-Identifier: MIT */
#pragma once
#include <stddef.h>

struct pgc_loader {
	void **slots; /* a pointer slot: a list of pairs, each with an array of slots */
	struct loader *loader;
	size_t slots_given, slots_in_array; /* of the first pair */
};

/* Under the heap lock. */
void **default_loader_slots(void);
