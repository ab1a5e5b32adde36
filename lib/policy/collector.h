/* SPDX-License-Identifier: MIT */
/* What a collector is to the rest of the library. */
#pragma once
#include "event/event.h"

/* From cheapest to dearest. */
enum scope {
	SCOPE_YOUNG,
	SCOPE_CYCLE, /* young, and starts a concurrent cycle unless one is running */
	SCOPE_FULL,
	SCOPE_THOROUGH, /* full, and leaves no gap that could be closed */
};

struct collection {
	enum scope scope;
	const char *cause;
	size_t wanted; /* bytes that an allocation is waiting for in the old generation */
	bool is_for_allocation;
	bool is_last_resort; /* a call fails unless this makes room */
};

struct cycle_plan;
struct space;

struct collector {
	const char *name;
	const struct space *space;
	const struct cycle_plan *plan; /* if it is concurrent */
	bool is_parallel, is_concurrent;
	bool stalls; /* near heap-max its threads wait for a cycle, in place of a full collection */
	bool promotes_all; /* it has no survivor spaces: what survives one collection is old */
	bool scavenges; /* a thread gives back free memory when the program is idle */
	bool adapts; /* its sizes follow what it measures, unless adaptive=0 */
	/* If set, large objects are a space of this name, and young pauses may free them. */
	const char *large_space;
	/* If set, larger objects start old, in regions that hold no small ones. */
	size_t small_object;
	size_t medium_object; /* regions are made to fit this, if the heap has enough of them */
	uint64_t pause_target; /* unless the option is set */
	double planned_share; /* of that: no prediction knows of a busy machine */
	size_t slack_percent; /* unless heap-slack is set */
	size_t useful_hole; /* a smaller one in the old generation is left to compaction */

	/* These may be NULL. */
	int (*start)(void); /* when the heap is open; returns 0, or -1 through fail() */
	void (*begin_pause)(void); /* the world is stopped for both */
	void (*end_pause)(void);
	void (*abandon_cycle)(void);
	size_t (*eden_limit)(void);
	size_t (*eden_floor)(void); /* the heap grows for that, if its limit allows */
	bool (*is_better_alone)(void); /* the next pause, unless it is full, wakes no helper */
	/* May delay a thread, which holds no lock, before it takes this many bytes. */
	void (*pace)(size_t bytes, bool starts_old);

	/*
	 * Runs in world_exclusive, with no background slice. Returns the scope that it covered:
	 * the one asked for, or more.
	 */
	enum scope (*collect)(const struct collection *collection);
};

/* The running collector; NULL before pgc_init. */
extern const struct collector *collector;
