/* SPDX-License-Identifier: MIT */
/*
 * Overwritten and leaked objects, and their reports, which have libgc's wording because scripts
 * read them. A pause only takes notes, since printing may call malloc.
 */
#pragma once
#include "libgc/guards.h"

typedef void (*GC_describe_type_fn)(void *object, char *text);

/* What a report needs of a cell, which may be gone by then. */
struct finding {
	struct range cell;
	unsigned int kind;
	enum guard_state state;
	struct debug_header header; /* unless it is unguarded */
	uintptr_t overwritten; /* or 0 */
	GC_describe_type_fn describe; /* of a leak that has been kept for it */
};

/* By the environment. */
extern bool aborts_on_findings, checks_freed_objects;

/* Under the heap lock. */
struct finding examine(struct range cell);
/* With or without it: prints a line, and counts it for GC_ABORT_ON_LEAK. */
void report_overwrite(const char *introduction, const struct finding *finding);

/* In a pause whose trace has ended: each of the cells that it covered, reached or not. */
void each_traced_cell(bool only_young, void (*visit)(struct range cell, void *unused));
/* These two come before weak processing. The second keeps those that the program will describe. */
void note_leak(struct range cell);
void keep_leaks_to_describe(void);
/* After weak processing. */
void note_overwrites(bool only_young);
/* After the pause, before the heap lock is released. */
void report_findings(void);
