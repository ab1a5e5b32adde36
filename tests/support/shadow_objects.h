/* SPDX-License-Identifier: MIT */
/* Heap objects of every shape, each with a twin that knows what it must hold. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct twin {
	uint64_t id;
	int shape;
	size_t words;
	uintptr_t disguised_address; /* if the object must never move */
	bool reached;
	struct twin *next; /* of all twins of its graph */
	/* For each word, what it must hold: the object of a twin, or else a plain value. */
	struct word {
		struct twin *target;
		uintptr_t value;
	} * word;
};

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (*state >> 24) % bound;
}

void twin_define_types(void);

/* An object of a random shape, or an array of this many pointers; word 0 holds its tagged id. */
uintptr_t *twin_new(uint64_t *random, size_t pointers, struct twin **twin);

bool twin_is_resizable(const struct twin *twin);
/*
 * Gives the object a random size, and returns it; or NULL with errno set. If that is a copy, *twin
 * becomes a new twin, and the first stays that of the original.
 */
uintptr_t *twin_resize(uint64_t *random, uintptr_t *object, struct twin **twin);
void twin_free(struct twin *twin);

bool twin_is_slot(const struct twin *twin, size_t word);
bool twin_is_pointer_array(const struct twin *twin);

/* Checks that this is the twin's object; and with `whole`, every word that is no pointer. */
void twin_check(const struct twin *twin, const uintptr_t *object, bool whole);
