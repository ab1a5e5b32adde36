/* SPDX-License-Identifier: MIT */
/*
 * What allocation, pauses and sizing ask of the memory that holds the objects. There is one such
 * space for each object model. Calls come under the heap lock, unless they say otherwise.
 */
#pragma once
#include "event/event.h"
#include "heap/model.h"

struct request {
	uint64_t header;
	size_t size; /* of the object */
	bool fixed;
	bool is_optional; /* it is not worth the last resorts */
	uintptr_t callers_sp; /* for world_leave_frames */
	bool is_refused; /* by the overhead limit: another try fails too, unless data has died */

	/* What `take` makes of those. libgc's interface sets the first two itself. */
	size_t cell_size;
	unsigned int bin;
	bool is_native; /* it has been through `take` */
	bool starts_old;
	size_t supply; /* about so many bytes will be taken */

	struct range eden; /* from `claim` to `fill` */
	uintptr_t object;
};

/* What is chosen once, before a space opens. */
struct space_policy {
	size_t reserved, max, region_size;

	/* For objects with headers. */
	size_t pretenure_cell; /* larger cells skip the young generation */
	size_t small_object; /* if set, larger ones get regions that hold no small ones */
	size_t useful_hole; /* where compaction can close it, a smaller one is not listed */
	uint64_t pause_target;
	bool tenures_in_place;
	bool reclaims_large; /* young collections may free large objects */
	const char *large_name; /* if set, large objects are measured as a part of this name */

	/* For cells. The first needs no lock. The second runs `job` before any allocation. */
	bool (*young_is_due)(void);
	void (*collect_young)(const char *cause, void (*job)(void *unused));
};

/* What sizing decides anew after a collection. */
struct space_budget {
	size_t capacity, young_size;
	size_t retained; /* free memory is kept up to this, if the capacity is less */
	size_t old_limit; /* a larger old_footprint takes a collection first */
	size_t comfortable; /* free memory may stay a little past the capacity, up to this */
	size_t overdraft; /* the heap may pass heap-max by so much */
};

struct space {
	const struct object_model *model;
	/* Reserves the heap. Returns 0, or -1 through fail(). */
	int (*open)(const struct space_policy *policy);
	void (*close)(void); /* only while it is empty */
	void (*fork_child)(void); /* may be NULL */

	/* Without a lock: the object, if the attached caller's own memory has room; or NULL. */
	void *(*take)(struct request *request);
	/*
	 * While the sampler is on, between `take` and `claim`, for a caller that is busy: sets
	 * sampler.is_due if the request has come to a point. A collection would forget that. The
	 * next two may set it too.
	 */
	void (*sample)(const struct request *request);
	/* Finds room. It fails if a collection is due, unless it must `insist`. */
	bool (*claim)(struct request *request, bool insist);
	/* Makes the object in that room. The lock may be gone, but no pause has come since. */
	void (*fill)(struct request *request);
	/* May be NULL. Without a lock: gives a live, typeless object another header and size. */
	bool (*resize)(uintptr_t object, uint64_t header, size_t size);

	/* Lists its parts. */
	void (*measure)(struct heap_usage *usage);
	/* Both are hints without the lock. Holes count in the second, unless they are of use. */
	size_t (*old_used)(void);
	size_t (*old_footprint)(void);
	/* What a live byte costs to collect, from 0 to 1. Data that is cheap earns less slack. */
	double (*weigh)(void);

	void (*set_budget)(const struct space_budget *budget);
	/* The next collection is expected to promote so much. */
	void (*expect_growth)(size_t bytes);
	/* Gives back the free memory that the budget does not keep, or about so much of it. */
	void (*trim)(size_t most_bytes);
	/* With slices excluded, after the pauses of a collection. */
	void (*end_collection)(bool was_full, bool releases_all);
};

/* Eden, survivor spaces and an old generation, for objects with headers. */
extern const struct space header_space;
/* Blocks of cells. */
extern const struct space cell_heap_space;
