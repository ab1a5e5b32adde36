/* SPDX-License-Identifier: MIT */
/* The verifier's own picture of the heap, which is taken before a collection and again after it. */
#pragma once
#include "heap/slots.h"
#include "heap/walk.h"

/* What differs between the object models. */
struct census_layout {
	/* Fills `objects`, and checks the layout's own tables on the way. */
	void (*take)(bool is_after);
	/* Adds to `roots` the objects that a range from roots_scan holds. */
	void (*add_roots)(struct range range, bool is_inferred);
	/* May be NULL: calls census_reach for what an object holds by words that are no slots. */
	void (*follow_ambiguous)(uintptr_t object);
};

extern const struct census_layout census_of_headers, census_of_cells;

extern struct census {
	const struct census_layout *layout;
	const char *when; /* for messages */
	uint64_t *objects, *roots; /* sets */
	struct walk reachable;
} census;

/* Checks that each slot holds a valid pointer, and has a card if it needs one. */
void census_check_slots(void);

/* Begins and fills `reachable`. Returns a hash of that graph, in which no address takes part. */
uint64_t census_digest(void);

/*
 * After that, for each census in turn: reports a pointer field that its type does not declare, if
 * it has lost its object since the last. `has_program_run` is for the time between the two.
 */
void census_check_undeclared(bool has_program_run);

static inline void census_reach(uintptr_t object)
{
	walk_reach(&census.reachable, (struct visit){ .object = object });
}

__attribute__((noreturn)) void census_fault(uintptr_t object, const char *what);

/* Whether an object starts there. */
bool census_has_object(uintptr_t address);

uint64_t *census_set_new(void);
/* Visits a set's objects in address order, but for those in free regions. */
void census_each(const uint64_t *set, object_visitor *visit, void *argument);
