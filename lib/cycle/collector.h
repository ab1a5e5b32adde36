/* SPDX-License-Identifier: MIT */
/* What a collector is to the rest of the library. Nothing below collector/ knows more of it. */
#pragma once
#include "policy/traits.h"
#include "space/space.h"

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
	bool may_overlap; /* the caller does not need it to have ended */
	bool is_last_resort; /* a call fails unless this makes room */

	/* A moving collector may add these. */
	bool is_mixed; /* young, with the old regions that are flagged as collected */
	bool is_in_place; /* young, without a trace: all that is young becomes old where it is */
	uint64_t copying_ns; /* if set, copying that takes longer is undone, in favour of that */
	bool only_sweeps; /* full, and closes no gap */
};

struct evacuation;
struct measurements;

/* How the objects of a space are traced and freed, for the pauses of cycle/pauses.h. */
struct algorithm {
	/*
	 * For pause_collect_young, which has harvested the cards. It reports what it found, on top
	 * of what eden held. NULL if the collector never calls that.
	 */
	void (*collect_young)(const struct collection *collection, struct evacuation *found);
	void (*collect_full)(const struct collection *collection);
	/* Under the heap lock, with slices excluded, at any step. */
	void (*abandon_cycle)(void);

	/* These may be NULL. */
	void (*abandon_young)(void); /* the same, and a full collection follows */
	void (*begin_pause)(void); /* the world is stopped for both */
	void (*end_pause)(void);
	void (*measure)(struct measurements *now); /* adds what only it knows */
};

struct collector {
	const char *name;
	const char *title; /* in the log, if HotSpot has one for it */
	enum log_dialect dialect;
	const struct space *space;
	const struct algorithm *algorithm;
	const struct cycle_plan *plan; /* if it is concurrent */
	struct traits traits;
	bool is_parallel, is_concurrent;
	bool scavenges; /* a thread gives back free memory when the program is idle */
	bool reclaims_large; /* young pauses may free large objects */
	const char *large_name; /* if set, the log shows those as a space of this name */
	size_t useful_hole; /* a smaller one in the old generation is left to compaction */

	/* May be NULL. Runs when the heap is open, and returns 0, or -1 through fail(). */
	int (*start)(void);
	/*
	 * Runs in world_exclusive, with no background slice. Returns the scope that it covered:
	 * the one asked for, or more.
	 */
	enum scope (*collect)(struct collection collection);
};

/* The running collector; NULL before pgc_init. */
extern const struct collector *collector;

/* Whether the program has asked for all free memory to go back to the kernel. */
static inline bool releases_all(const struct collection *collection)
{
	return collection->scope == SCOPE_THOROUGH && !collection->is_for_allocation;
}
