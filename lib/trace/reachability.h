/* SPDX-License-Identifier: MIT */
/* What a trace that has followed all strong pointers offers to those who look at the weak ones. */
#pragma once
#include "trace/trace.h"

struct reachability {
	struct range wanted;
	bool covers_old; /* some old objects may be dead, or have moved */
	bool moves; /* a visit may return another address than its slot held */
	/* Where an object is now; 0 if the trace covers it and has not reached it. */
	uintptr_t (*survivor)(uintptr_t object);
	/* Takes the trace further, on the calling thread. */
	trace_visitor *visit;
	void *state;
	/*
	 * Takes in what only hidden pointers may reach, if the trace has left that out so far. Most
	 * of it merely lies near a live object, which should not keep a weak reference set.
	 */
	void (*reach_inferred)(void *argument);
	void *argument;
};

/* Whether young collections may move or free it. */
static inline bool is_young(uintptr_t object)
{
	return region_is(region_of(object), YOUNG_KINDS) || region_of(object)->on_probation;
}
