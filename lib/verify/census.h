/* SPDX-License-Identifier: MIT */
/* The verifier's own picture of the heap. Its bitmaps have a bit for each granule. */
#pragma once
#include "heap/model.h"
#include "heap/slots.h"

struct census;

/* What differs between the object models. */
struct census_layout {
	bool moves;
	/* Fills `objects`, and checks the layout's own tables on the way. */
	void (*take)(struct census *census);
	/* Adds to `roots` the objects that a range from roots_scan holds. */
	void (*add_roots)(struct census *census, struct range range, bool is_inferred);
	/* May be NULL: visits what an object holds by words that are no slots. */
	void (*each_ambiguous)(uintptr_t object, void (*visit)(uintptr_t target, void *argument),
			       void *argument);
};

extern const struct census_layout census_of_headers, census_of_cells;

struct census {
	const struct census_layout *layout;
	const char *when; /* for messages */
	uint64_t *objects, *roots, *reachable;
	size_t object_count;
	uint64_t *shelved; /* the granules of slots that the concurrent marker has yet to visit */
};

/* Checks that each slot holds a valid pointer, and has a card if it needs one. */
void census_check_slots(struct census *census);

/* A hash of the graph that `roots` reach, in which no address takes part. It fills `seen`. */
uint64_t census_digest(const struct census *census, uint64_t *seen);

__attribute__((noreturn)) void census_fault(const struct census *census, uintptr_t object,
					    const char *what);
void census_each_slot(uintptr_t object, size_t most_bytes, slot_visitor *visit, void *argument);

/* Whether an object starts there. */
bool census_has_object(const struct census *census, uintptr_t address);

/* Returns the array, which is no root, with room for one more element. It starts as NULL. */
void *census_make_room(void *array, size_t element, size_t count, size_t *capacity);
uint64_t *census_bitmap_new(void);
void census_bitmap_free(uint64_t *bitmap);

/* Visits the objects that have a bit. */
void census_each(const uint64_t *bitmap, void (*visit)(uintptr_t object, void *argument),
		 void *argument);
