/* SPDX-License-Identifier: MIT */
/* The verifier's own picture of the heap. Its bitmaps have a bit for each granule. */
#pragma once
#include "heap/object.h"

struct census {
	const char *when; /* for messages */
	uint64_t *objects, *roots;
	size_t object_count;
	uint64_t *shelved; /* the granules of slots that the concurrent marker has yet to visit */
};

/* Fills `objects`, and checks headers and regions on the way. */
void census_take(struct census *census);

/* Checks that each slot holds a valid pointer, and has a card if it needs one. */
void census_check_slots(struct census *census);

/* A hash of the graph that `roots` reach, in which no address takes part. */
uint64_t census_digest(const struct census *census);

uint64_t *census_bitmap_new(void);
void census_bitmap_free(uint64_t *bitmap);

/* Visits the objects that have a bit. */
void census_each(const uint64_t *bitmap, void (*visit)(uintptr_t object, void *argument),
		 void *argument);
