/* SPDX-License-Identifier: MIT */
#pragma once

struct pgc_loader {
	void **slots; /* a pointer slot: a list of pairs, each with an array of slots */
	struct loader *loader;
};

/* Under the heap lock. */
void **default_loader_slots(void);
