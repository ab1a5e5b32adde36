/* SPDX-License-Identifier: MIT */
/* What a collector is to the rest of the library. */
#pragma once
#include "base/base.h"

/* From cheapest to dearest. */
enum scope {
	SCOPE_YOUNG,
	SCOPE_FULL,
	SCOPE_THOROUGH, /* full, and leaves no gap that could be closed */
};

struct collection {
	enum scope scope;
	const char *cause;
	size_t wanted; /* bytes that an allocation is waiting for in the old generation */
};

struct collector {
	const char *name;
	bool is_parallel;
	bool adapts; /* its sizes follow what it measures, unless adaptive=0 */
	/* Runs in world_exclusive. Returns the scope that it covered: the one asked for, or more.
	 */
	enum scope (*collect)(const struct collection *collection);
};

/* The running collector; NULL before pgc_init. */
extern const struct collector *collector;
