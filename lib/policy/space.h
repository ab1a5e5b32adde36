/* SPDX-License-Identifier: MIT */
/*
 * What allocation, pauses and sizing ask of the memory that holds the objects. There is one such
 * space for each object model. Calls come under the heap lock, unless they say otherwise.
 */
#pragma once
#include "event/event.h"
#include "heap/model.h"
#include "policy/collector.h"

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

struct space {
	const struct object_model *model;
	/* Reserves the heap, as `sizing` says. Returns 0, or -1 through fail(). */
	int (*open)(const struct collector *collector);
	void (*close)(void); /* only while it is empty */

	/* Without a lock, for an attached thread: the object if its own memory has room, or NULL.
	 */
	void *(*take)(struct request *request);
	/* Finds room. It fails if a collection is due, unless it must `insist`. */
	bool (*claim)(struct request *request, bool insist);
	/* Makes the object in that room. The lock may be gone, but no pause has come since. */
	void (*fill)(struct request *request);
	/* Without a lock: gives a live object another size where it is, or returns false. */
	bool (*resize)(uintptr_t object, size_t size);

	/* These two may be NULL. The world is stopped. */
	void (*begin_pause)(void);
	void (*end_pause)(void);
	/* With slices excluded, after the pauses of a collection. */
	void (*end_collection)(const struct collection *collection, enum scope covered);
	void (*abandon_cycle)(void);
	void (*fork_child)(void); /* may be NULL */

	/* Lists its parts. */
	void (*measure)(struct heap_usage *usage);
	/* These two are hints without the lock. Holes count in the second, unless they are of use.
	 */
	size_t (*old_used)(void);
	size_t (*old_footprint)(void);
	/* What a live byte costs to collect, from 0 to 1. Data that is cheap earns less slack. */
	double (*weigh)(void);
	/* Free memory may stay while the heap, with it, is no larger. `trim` gives back the rest.
	 */
	void (*keep_memory)(size_t capacity);
	void (*trim)(size_t most_bytes);
	/* Lets the heap pass heap-max by so much, in place of what it was given before. */
	void (*overdraw)(size_t bytes);
	/* May be NULL: the next collection is expected to promote so much. */
	void (*expect_growth)(size_t bytes);
};
