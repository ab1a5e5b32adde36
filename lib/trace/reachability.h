/* SPDX-License-Identifier: MIT */
/* What a trace that has followed all strong pointers offers to those who look at the weak ones. */
#pragma once
#include "trace/trace.h"

struct reach_listener {
	void (*note)(struct reach_listener *listener, uintptr_t object);
};

struct reachability {
	bool covers_old; /* some old objects may be dead, or have moved */
	/* Where an object is now; 0 if the trace covers it and has not reached it. */
	uintptr_t (*survivor)(uintptr_t object);
	/* These two take the trace further: the first from a wide slot with an object. */
	void (*keep)(uintptr_t slot);
	/* The listener, if there is one, hears the old address of each object that it reaches. */
	void (*drain)(const struct reachability *trace, struct reach_listener *listener);
	/*
	 * Takes in what only hidden pointers may reach, if the trace has left that out so far. Most
	 * of it merely lies near a live object, which should not keep a weak reference set.
	 */
	void (*reach_inferred)(void *argument);
	/* For a trace of objects with headers: how it visits a slot on the calling thread. */
	trace_visitor *visit;
	void *argument; /* for both */
};

/* Reference processing, which a trace is given from above. */
typedef void weak_processor(const struct reachability *trace, bool unloads);

/* What `reach_inferred` added to the last trace that covered the heap in one pause. */
extern size_t inferred_bytes;

/* The `keep` and `drain` of a trace that has a `visit`. */
void slot_reachability_keep(uintptr_t slot);
void slot_reachability_drain(const struct reachability *trace, struct reach_listener *listener);
